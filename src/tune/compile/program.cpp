#include "tune/compile/program.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <sstream>

#include "core/error.h"

#ifdef __APPLE__
extern char** environ;  // which no header declares there
#endif

namespace tw::tune {
namespace {

namespace fs = std::filesystem;

std::string variable(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

}  // namespace

void run_program(std::vector<std::string> command, std::string_view advice) {
  std::vector<char*> words(command.size() + 1);
  std::ranges::transform(command, words.begin(), [](std::string& word) { return word.data(); });
  pid_t child = 0;
  if (const int error = posix_spawnp(&child, words[0], nullptr, nullptr, words.data(), environ)) {
    fail(TW_ERROR_COMPILER, "cannot run {}: {}; {}", command[0], std::strerror(error), advice);
  }
  int status = 0;
  if (waitpid(child, &status, 0) != child || status != 0) {
    fail(TW_ERROR_COMPILER, "this failed: {}; if it is too old for the GPU, {}",
         fmt::join(command, " "), advice);
  }
}

std::string find_amd_clang() {
  const fs::path of_rocm = fs::path(variable("ROCM_PATH", "/opt/rocm")) / "llvm/bin/clang";
  std::vector<fs::path> choices = {of_rocm};
  for (const char* name : {"clang-22", "clang-21", "clang-20", "clang-19", "clang"}) {
    std::istringstream folders(variable("PATH", ""));
    for (std::string folder; std::getline(folders, folder, ':');) {
      choices.push_back(fs::path(folder) / name);
    }
  }
  const auto found = std::ranges::find_if(
      choices, [](const fs::path& path) { return access(path.c_str(), X_OK) == 0; });
  if (found == choices.end()) {
    fail(TW_ERROR_COMPILER,
         "clang, the compiler for AMD GPUs, is neither at {} nor on the PATH: install Debian's "
         "clang-22 and lld-22, or ROCm's rocm-llvm",
         of_rocm.string());
  }
  return *found;
}

std::vector<std::string> amd_assembler_command(const std::string& clang,
                                               const std::string& target) {
  return {clang, "--target=amdgcn-amd-amdhsa", "-mcpu=" + target};
}

}  // namespace tw::tune
