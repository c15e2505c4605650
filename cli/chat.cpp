// tilewright chat: hands over to the Python package, which has a Jinja for the files' templates.
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "commands.h"

namespace tw::cli {
namespace {

// In a build folder, the package lies beside this program's folder, and names the Python that it
// was built for.
std::string find_python() {
  const std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe");
  const std::filesystem::path folder = program.parent_path().parent_path() / "python";
  std::string python;
  if (!std::getline(std::ifstream(folder / "interpreter.txt"), python)) {
    return "python3";
  }
  setenv("PYTHONPATH", folder.c_str(), 1);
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
  std::vector<const char*> command = {python.c_str(), "-c", script, "chat"};
  for (const std::string& argument : arguments) {
    command.push_back(argument.c_str());
  }
  command.push_back(nullptr);
  execvp(command[0], const_cast<char* const*>(command.data()));
  throw std::system_error(errno, std::generic_category(), "chat needs " + python);
}

}  // namespace

void add_chat(CLI::App& app) {
  CLI::App* command = app.add_subcommand("chat", "Chat with a language model");
  command->prefix_command()->set_help_flag();
  command->callback([command] { chat(command->remaining()); });
}

}  // namespace tw::cli
