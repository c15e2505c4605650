#include "gpu/nvrtc.h"

#include <array>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>

#include "core/error.h"
#include "gpu/backend.h"
#include "gpu/shared_library.h"

namespace tw::gpu {
namespace {

using Program = void*;

struct Nvrtc {
  SharedLibrary library;
  int (*version)(int*, int*) = library["nvrtcVersion"];
  int (*create)(Program*, const char*, const char*, int, const char* const*,
                const char* const*) = library["nvrtcCreateProgram"];
  int (*destroy)(Program*) = library["nvrtcDestroyProgram"];
  int (*compile)(Program, int, const char* const*) = library["nvrtcCompileProgram"];
  int (*log_size)(Program, size_t*) = library["nvrtcGetProgramLogSize"];
  int (*log)(Program, char*) = library["nvrtcGetProgramLog"];
  int (*cubin_size)(Program, size_t*) = library["nvrtcGetCUBINSize"];
  int (*cubin)(Program, char*) = library["nvrtcGetCUBIN"];
  const char* (*error_text)(int) = library["nvrtcGetErrorString"];
};

constexpr int oldest_cuda = 12;
constexpr int oldest_minor = 4;  // the first with --minimal

std::mutex mutex;
std::vector<std::string> added_folders;

std::vector<std::string> search_paths(int cuda_version) {
  std::vector<std::filesystem::path> folders;
  if (const char* chosen = std::getenv("TILEWRIGHT_NVRTC"); chosen != nullptr && *chosen != '\0') {
    folders = {chosen};
  } else {
    folders.assign(added_folders.begin(), added_folders.end());
    folders.emplace_back();  // the dynamic loader's own search
    const char* toolkit = std::getenv("CUDA_HOME");
    folders.push_back(std::filesystem::path(toolkit != nullptr ? toolkit : "/usr/local/cuda") /
                      "lib64");
  }
  std::vector<std::string> paths;
  for (const std::filesystem::path& folder : folders) {
    for (int major = cuda_version; major >= oldest_cuda; --major) {
      paths.push_back(folder / fmt::format("libnvrtc.so.{}", major));
    }
  }
  return paths;
}

Nvrtc load(int cuda_version) {
  Nvrtc nvrtc = {SharedLibrary(
      search_paths(cuda_version), TW_ERROR_COMPILER,
      "NVRTC, the GPU compiler, was not found: install tilewright[cuda], PyTorch or the CUDA "
      "toolkit, or set TILEWRIGHT_NVRTC to its folder")};
  int major = 0;
  int minor = 0;
  nvrtc.version(&major, &minor);
  if (major == oldest_cuda && minor < oldest_minor) {
    fail(TW_ERROR_COMPILER, "{} is version {}.{}; expected {}.{} or later", nvrtc.library.path(),
         major, minor, oldest_cuda, oldest_minor);
  }
  // NVRTC opens its other half by bare name, which fails in a folder that the loader does not know.
  const std::string builtins = fmt::format("libnvrtc-builtins.so.{}.{}", major, minor);
  const SharedLibrary other_half(
      {std::filesystem::path(nvrtc.library.path()).replace_filename(builtins), builtins},
      TW_ERROR_COMPILER, "NVRTC is incomplete");
  return nvrtc;
}

const Nvrtc& compiler(int cuda_version) {
  static std::optional<Nvrtc> loaded;
  const std::lock_guard lock(mutex);
  if (!loaded) {
    loaded = load(cuda_version);
  }
  return *loaded;
}

std::string read(Program program, int (*size)(Program, size_t*), int (*get)(Program, char*)) {
  size_t bytes = 0;
  size(program, &bytes);
  std::string text(bytes, '\0');
  get(program, text.data());
  return text;
}

}  // namespace

void add_compiler_folder(const std::string& folder) {
  const std::lock_guard lock(mutex);
  added_folders.push_back(folder);
}

Compiled compile_with_nvrtc(const KernelSource& kernel, const std::string& target,
                            int cuda_version) {
  const Nvrtc& nvrtc = compiler(cuda_version);
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const SourceFile& header : embedded_headers()) {
    names.push_back(header.name);
    texts.push_back(header.text);
  }
  Program program = nullptr;
  int result = nvrtc.create(&program, kernel.text().c_str(), kernel.name.c_str(),
                            static_cast<int>(names.size()), texts.data(), names.data());
  const std::unique_ptr<Program, int (*)(Program*)> owner(&program, nvrtc.destroy);
  const std::string architecture = "--gpu-architecture=" + target;
  const std::array options = {architecture.c_str(), "--std=c++20", "-default-device", "--minimal",
                              "--ptxas-options=-v"};
  if (result == 0) {
    result = nvrtc.compile(program, options.size(), options.data());
  }
  std::string log = read(program, nvrtc.log_size, nvrtc.log);
  std::erase(log, '\0');
  if (result != 0) {
    fail(TW_ERROR_COMPILER, "NVRTC could not compile {} for {}: {}\n{}", kernel.name, target,
         nvrtc.error_text(result), log);
  }
  return {read(program, nvrtc.cubin_size, nvrtc.cubin), std::move(log)};
}

}  // namespace tw::gpu
