#include "gpu/hip_gpu.h"

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <filesystem>

#include "core/error.h"
#include "core/whole_file.h"
#include "gpu/driver_gpu.h"
#include "gpu/runtime_compiler.h"
#include "prelude/amd_grid.h"

namespace tw::gpu::hip {
namespace {

enum DeviceAttribute {
  l2_bytes = 19,
  processor_count = 63,
  max_shared_bytes = 74,
  lane_count = 87
};

// hipDeviceProp_tR0600, the only source of the target's name.
struct alignas(8) Properties {
  std::array<char, 1160> before;
  std::array<char, 256> target;
  std::array<char, 56> after;
};

struct Api : DriverApi {
  Result (*properties)(Properties*, int) = library["hipGetDevicePropertiesR0600"];
  Result (*current_device)(int*) = library["hipGetDevice"];
  Result (*set_device)(int) = library["hipSetDevice"];
  Result (*copy)(void*, const void*, size_t, int, Handle) = library["hipMemcpyAsync"];
  Result (*launch)(Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                   Handle, const void**, void**) = library["hipModuleLaunchKernel"];
};

// ROCM_PATH if it is set; else the dynamic loader's own search, and then the usual folder.
std::vector<std::string> search_paths() {
  std::vector<std::filesystem::path> folders = {{}, "/opt/rocm/lib"};
  if (const char* chosen = std::getenv("ROCM_PATH"); chosen != nullptr && *chosen != '\0') {
    folders = {std::filesystem::path(chosen) / "lib"};
  }
  std::vector<std::string> paths;
  for (const std::filesystem::path& folder : folders) {
    paths.push_back(folder / "libamdhip64.so.7");
    paths.push_back(folder / "libamdhip64.so.6");
  }
  return paths;
}

const Api& api() {
  static const Api runtime = {DriverApi::open(TW_HIP, search_paths())};
  return runtime;
}

// The compiler lies beside the runtime, and has its version.
std::string compiler_path() {
  std::filesystem::path path = api().library.path();
  return path.replace_filename("libhiprtc.so" + path.extension().string());
}

const RuntimeCompiler& hiprtc() {
  static const RuntimeCompiler compiler = {
      TW_HIP, SharedLibrary(
                  {compiler_path()}, TW_ERROR_COMPILER,
                  "hipRTC, the GPU compiler of ROCm, was not found: install hip-runtime-amd, from "
                  "ROCm or conda-forge, or fill the kernel cache with `tilewright compile`")};
  return compiler;
}

class HipGpu final : public DriverGpu {
 public:
  explicit HipGpu(int index) : DriverGpu(api(), index) {
    Properties properties = {};
    api().check(api().properties(&properties, device_), "describe the device");
    // Without the features after the name, one binary serves any setting of them.
    const std::string_view full_name = properties.target.data();
    target_ = {.name = std::string(full_name.substr(0, full_name.find(':'))),
               .lanes = attribute(lane_count),
               .processors = attribute(processor_count),
               .shared_bytes = attribute(max_shared_bytes)};
    if (!target_.name.starts_with("gfx9") && !target_.name.starts_with("gfx1")) {
      fail(TW_ERROR_NO_DEVICE, "hip:{} is {}, a {} GPU; expected gfx900 or later", index,
           info_.name, target_.name);
    }
    if (const size_t xnack = full_name.find(":xnack"); xnack != std::string_view::npos) {
      xnack_ = full_name.substr(xnack, full_name.find(':', xnack + 1) - xnack);
    }
    info_.target = target_.name;
    info_.kernel_families = target_.kernel_families();
    info_.processors = target_.processors;
    info_.cache_bytes = attribute(l2_bytes);
  }

  void copy(tw_stream stream, void* to, const void* from, size_t bytes) override {
    constexpr int any_direction = 4;
    call("copy", api().copy, to, from, bytes, any_direction, stream);
  }

  void launch(tw_stream stream, const Launch& launch, const void* arguments) override {
    const auto blocks = static_cast<unsigned>(launch.clusters);
    std::array<const void*, 2> parameters = {arguments, &blocks};
    call("launch a kernel", api().launch, launch.function, std::min(blocks, amd_grid_width),
         divide_up(blocks, amd_grid_width), 1, launch.threads, 1, 1, launch.shared_bytes, stream,
         parameters.data(), nullptr);
  }

  TensorMap tensor_map(const BoxedTensor& /*tensor*/) override {
    fail(TW_ERROR_DEVICE, "{} has no TMA", target_.name);
  }

  // hipRTC has no call for it, but can leave it among its temporary files.
  std::string assembly(const KernelSource& kernel) override {
    compile_with(kernel, {"--save-temps"});
    return read_whole_file(fmt::format("{}-hip-amdgcn-amd-amdhsa-{}.s", kernel.name, target_.name));
  }

 private:
  [[nodiscard]] std::vector<std::string> binary_kinds() const override {
    return {code_object_kind(target_.name), code_object_kind(target_.name + xnack_)};
  }

  std::string compile(const KernelSource& kernel) override { return compile_with(kernel, {}); }

  std::string compile_with(const KernelSource& kernel, std::vector<const char*> options) {
    const std::string architecture = "--offload-arch=" + target_.name;
    // Its own header is large, and our kernels need none of it.
    options.insert(options.end(), {architecture.c_str(), "--hiprtc-no-builtin-header"});
    options.insert(options.end(), hip_options.begin(), hip_options.end());
    return hiprtc().compile(kernel, target_.name, options).binary;
  }

  // HIP may read a module's binary again at any time.
  Function load(const std::string& binary, const KernelSource& kernel) override {
    const std::scoped_lock lock(binaries_mutex_);
    return DriverGpu::load(binaries_.emplace_back(binary), kernel);
  }

  std::optional<int> make_current() override {
    int current = 0;
    api().current_device(&current);
    const bool changed = current != device_ && api().set_device(device_) == 0;
    return changed ? std::optional(current) : std::nullopt;
  }

  void restore_current(int previous) noexcept override { api().set_device(previous); }

  std::string xnack_;  // ":xnack+", ":xnack-" or nothing
  std::mutex binaries_mutex_;
  std::deque<std::string> binaries_;
};

}  // namespace

std::string code_object_kind(std::string target) {
  std::ranges::replace(target, ':', '-');  // it is part of a file's name
  return target;
}

int device_count() {
  return api().count_devices();
}

std::unique_ptr<Gpu> open_gpu(int index) {
  return std::make_unique<HipGpu>(index);
}

}  // namespace tw::gpu::hip
