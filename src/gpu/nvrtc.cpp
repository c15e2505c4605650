#include "gpu/nvrtc.h"

#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <optional>

#include "core/error.h"
#include "gpu/backend.h"

namespace tw::gpu {
namespace {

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

RuntimeCompiler load(int cuda_version) {
  RuntimeCompiler nvrtc = {
      TW_CUDA,
      SharedLibrary(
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

const RuntimeCompiler& compiler(int cuda_version) {
  static std::optional<RuntimeCompiler> loaded;
  const std::lock_guard lock(mutex);
  if (!loaded) {
    loaded = load(cuda_version);
  }
  return *loaded;
}

}  // namespace

void add_compiler_folder(const std::string& folder) {
  const std::lock_guard lock(mutex);
  added_folders.push_back(folder);
}

std::pair<int, int> nvrtc_version() {
  int major = 0;
  int minor = 0;
  compiler(newest_cuda).version(&major, &minor);
  return {major, minor};
}

std::string cubin_kind(const std::string& target, int cuda_version) {
  return fmt::format("{}-cuda{}", target, cuda_version);
}

Compiled compile_with_nvrtc(const KernelSource& kernel, const std::string& target,
                            int cuda_version) {
  const std::string architecture = "--gpu-architecture=" + target;
  std::vector<const char*> options = {architecture.c_str()};
  options.insert(options.end(), nvrtc_options.begin(), nvrtc_options.end());
  return compiler(cuda_version).compile(kernel, target, options);
}

}  // namespace tw::gpu
