// tilewright chat: hands over to the Python package, which has a Jinja for the files' templates.
#include <filesystem>
#include <fstream>
#include <system_error>

#include "commands.h"
#include "os/files.h"
#include "os/process.h"

namespace tw::cli {
namespace {

#ifdef _WIN32
constexpr const char* system_python = "python";
#else
constexpr const char* system_python = "python3";
#endif

// In a build folder, the package lies beside this program's folder, and names the Python that it
// was built for.
std::string find_python() {
  const std::filesystem::path folder = os::program_path().parent_path().parent_path() / "python";
  std::string python;
  if (!std::getline(std::ifstream(folder / "interpreter.txt"), python)) {
    return system_python;
  }
  os::set_environment("PYTHONPATH", os::text_of(folder));
  return python;
}

constexpr const char* script = R"(
import sys
sys.path = [folder for folder in sys.path if folder]  # not the current one
try:
    import jinja2
    from tilewright.__main__ import main
except ImportError as error:
    sys.exit(f"tilewright: chat needs the tilewright package in {sys.executable}: {error}")
main()
)";

[[noreturn]] void chat(const std::vector<std::string>& arguments) {
  const std::string python = find_python();
  std::vector<std::string> command = {python, "-c", script, "chat"};
  command.insert(command.end(), arguments.begin(), arguments.end());
  try {
    os::become(command);
  } catch (const std::system_error& error) {
    throw std::system_error(error.code(), "chat needs " + python);
  }
}

}  // namespace

void add_chat(CLI::App& app) {
  CLI::App* command = app.add_subcommand("chat", "Chat with a language model");
  command->prefix_command()->set_help_flag();
  command->callback([command] { chat(command->remaining()); });
}

}  // namespace tw::cli
