// As much of hipRTC as the library calls, but compiling for gfx950 with clang. conda-forge's own is
// older than that GPU, and its HIP must be told that the code is for gfx942.
#include <elf.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstddef>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <vector>

namespace {

namespace fs = std::filesystem;

struct Program {
  fs::path folder;
  std::string binary;
};

void write_file(const fs::path& path, const char* text) {
  fs::create_directories(path.parent_path());
  std::ofstream(path) << text;
}

int run(std::vector<const char*> command) {
  command.push_back(nullptr);
  pid_t child = 0;
  int status = 1;
  if (posix_spawnp(&child, command[0], nullptr, nullptr, const_cast<char* const*>(command.data()),
                   environ) == 0) {
    waitpid(child, &status, 0);
  }
  return status;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): these are hipRTC's names
#pragma GCC visibility push(default)
extern "C" {

int hiprtcCreateProgram(Program** program, const char* source, const char* /*name*/, int count,
                        const char* const* texts, const char* const* names) {
  std::string folder = fs::temp_directory_path() / "tilewright-rtc-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) {
    return 1;
  }
  *program = new Program{folder, {}};
  write_file(fs::path(folder) / "kernel.hip", source);
  for (int index = 0; index < count; ++index) {
    write_file(fs::path(folder) / names[index], texts[index]);
  }
  return 0;
}

int hiprtcCompileProgram(Program* program, int /*count*/, const char* const* /*options*/) {
  const fs::path source = program->folder / "kernel.hip";
  const fs::path output = program->folder / "kernel.hsaco";
  if (run({"clang-22", "--offload-arch=gfx950", "--cuda-device-only", "--no-gpu-bundle-output",
           "-nogpulib", "-nogpuinc", "-std=c++20", "-O3", "-I", program->folder.c_str(),
           source.c_str(), "-o", output.c_str()}) != 0) {
    return 1;
  }
  std::ostringstream binary;
  binary << std::ifstream(output).rdbuf();
  program->binary = binary.str();
  constexpr char gfx942 = 0x4c;
  program->binary.at(offsetof(Elf64_Ehdr, e_flags)) = gfx942;
  return 0;
}

int hiprtcDestroyProgram(Program** program) {
  fs::remove_all((*program)->folder);
  delete *program;
  return 0;
}

int hiprtcGetCodeSize(const Program* program, size_t* bytes) {
  *bytes = program->binary.size();
  return 0;
}

int hiprtcGetCode(const Program* program, char* to) {
  program->binary.copy(to, program->binary.size());
  return 0;
}

// clang writes to standard error, so the log is empty.
int hiprtcGetProgramLogSize(Program* /*program*/, size_t* bytes) {
  *bytes = 0;
  return 0;
}

int hiprtcGetProgramLog(Program* /*program*/, char* /*to*/) {
  return 0;
}

const char* hiprtcGetErrorString(int /*error*/) {
  return "clang-22 failed";
}

int hiprtcVersion(int* major, int* minor) {
  *major = *minor = 0;
  return 0;
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
