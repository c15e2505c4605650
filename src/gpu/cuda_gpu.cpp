#include "gpu/cuda_gpu.h"

#include "common/gemm_config.h"
#include "core/error.h"
#include "gpu/cuda_api.h"
#include "gpu/driver_gpu.h"
#include "gpu/nvrtc.h"
#include "gpu/window_map.h"

namespace tw::gpu::cuda {
namespace {

class CudaGpu final : public DriverGpu {
 public:
  explicit CudaGpu(int index) : DriverGpu(api(), index) {
    const int version = 10 * attribute(major_version) + attribute(minor_version);
    if (version < 80) {
      fail(TW_ERROR_NO_DEVICE, "cuda:{} is {}, an sm_{} GPU; expected sm_80 or later", index,
           info_.name, version);
    }
    overlaps_kernels_ = version >= 90;
    target_ = {.name = fmt::format("sm_{}{}", version, version == 90 ? "a" : ""),
               .lanes = 32,
               .processors = attribute(processor_count),
               .shared_bytes = attribute(max_shared_bytes)};
    info_.target = target_.name;
    info_.kernel_families = target_.kernel_families();
    info_.processors = target_.processors;
    info_.cache_bytes = attribute(l2_bytes);
    api().check(api().version(&cuda_version_), "tell its version");
    cuda_version_ = std::min(cuda_version_ / 1000, newest_cuda);
  }

  void copy(tw_stream stream, void* to, const void* from, size_t bytes) override {
    call("copy", api().copy, to, from, bytes, stream);
  }

  void launch(tw_stream stream, const Launch& launch, const void* arguments) override {
    std::array<LaunchAttribute, 2> attributes = {};
    LaunchConfig config = configure(launch, attributes.data());
    config.stream = stream;
    if (launch.cluster == Launch{}.cluster) {
      config.attribute_count = 0;
    }
    if (overlaps_kernels_) {
      attributes[config.attribute_count++] = {programmatic_serialization, {1}};
    }
    call("launch a kernel", api().launch, &config, launch.function, &arguments, nullptr);
  }

  int resident_clusters(const Launch& launch) override {
    if (!target_.is_hopper()) {
      return DriverGpu::resident_clusters(launch);
    }
    LaunchAttribute attribute = {};
    const LaunchConfig config = configure(launch, &attribute);
    int count = 0;
    call("count resident clusters", api().resident_clusters, &count, launch.function, &config);
    return count;
  }

  TensorMap tensor_map(const BoxedTensor& tensor) override {
    // The unsigned types of 1, 2 and 4 bytes are 0, 1 and 2.
    const int type = tensor.rounds_to_tf32 ? tf32_elements : tensor.element_size / 2;
    const std::array<uint32_t, 4> box = {
        static_cast<uint32_t>(hopper::row_bytes / tensor.element_size),
        static_cast<uint32_t>(tensor.box_lines), 1, 1};
    constexpr std::array<uint32_t, 4> steps = {1, 1, 1, 1};
    TensorMap map = {};
    call("describe a tensor to TMA", api().encode_tensor_map, &map, type, 4, tensor.data,
         tensor.sizes.data(), tensor.byte_strides.data(), box.data(), steps.data(), 0,
         swizzle_128_bytes, no_promotion, 0);
    return map;
  }

  TensorMap window_map(const WindowedTensor& tensor) override {
    TensorMap map = {};
    call("describe windows to TMA", api().encode_window_map, &map, 1, tensor.rank, tensor.data,
         tensor.sizes.data(), tensor.byte_strides.data(), tensor.lower.data(), tensor.upper.data(),
         hopper::row_bytes / 2, tensor.box_lines, tensor.steps.data(), 0, swizzle_128_bytes,
         no_promotion, 0);
    return map;
  }

  std::string assembly(const KernelSource& kernel) override {
    const std::string stops_at_ptx = "compute" + target_.name.substr(target_.name.find('_'));
    return compile_with_nvrtc(kernel, stops_at_ptx, cuda_version_).ptx;
  }

 private:
  [[nodiscard]] std::vector<std::string> binary_kinds() const override {
    std::vector<std::string> kinds = {cubin_kind(target_.name, cuda_version_)};
    for (int version = cuda_version_ - 1; version >= oldest_cuda; --version) {
      kinds.push_back(cubin_kind(target_.name, version));
    }
    return kinds;
  }

  std::string compile(const KernelSource& kernel) override {
    return compile_with_nvrtc(kernel, target_.name, cuda_version_).binary;
  }

  Function load(const std::string& binary, const KernelSource& kernel) override {
    Function entry = DriverGpu::load(binary, kernel);
    call("grant a kernel its shared memory", api().set_function_attribute, entry,
         function_max_shared_bytes, target_.shared_bytes);
    if (target_.is_hopper()) {
      call("allow a kernel clusters of 16", api().set_function_attribute, entry,
           function_allows_large_clusters, 1);
    }
    if (kernel.shares_processors) {
      call("ask for the most shared memory", api().set_function_attribute, entry,
           function_shared_percent, 100);
    }
    return entry;
  }

  // A context takes a third of a second and much memory, so describing a device creates none.
  std::optional<int> make_current() override {
    std::call_once(has_context_, [&] {
      api().check(api().retain_context(&context_, device_), "create a context");
    });
    Handle current = nullptr;
    api().current_context(&current);
    const bool pushed = current != context_ && api().push_context(context_) == 0;
    return pushed ? std::optional(0) : std::nullopt;
  }

  void restore_current(int /*previous*/) noexcept override {
    Handle popped = nullptr;
    api().pop_context(&popped);
  }

  static LaunchConfig configure(const Launch& launch, LaunchAttribute* attributes) {
    const auto [x, y, z] = launch.cluster;
    attributes[0] = {cluster_dimension, {x, y, z}};
    return {.grid = {static_cast<unsigned>(launch.clusters * x), static_cast<unsigned>(y),
                     static_cast<unsigned>(z)},
            .block = {static_cast<unsigned>(launch.threads), 1, 1},
            .shared_bytes = static_cast<unsigned>(launch.shared_bytes),
            .stream = nullptr,
            .attributes = attributes,
            .attribute_count = 1};
  }

  int cuda_version_ = 0;
  bool overlaps_kernels_ = false;
  std::once_flag has_context_;
  Handle context_ = nullptr;
};

}  // namespace

int device_count() {
  return api().count_devices();
}

std::unique_ptr<Gpu> open_gpu(int index) {
  return std::make_unique<CudaGpu>(index);
}

}  // namespace tw::gpu::cuda
