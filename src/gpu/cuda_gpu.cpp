#include "gpu/cuda_gpu.h"

#include "common/gemm_config.h"
#include "core/error.h"
#include "gpu/cuda_api.h"
#include "gpu/nvrtc.h"

namespace tw::gpu::cuda {
namespace {

// Makes a context current, and leaves the thread's own as it was.
class InContext {
 public:
  explicit InContext(Handle context) {
    Handle current = nullptr;
    api().current_context(&current);
    pushed_ = current != context && api().push_context(context) == 0;
  }
  InContext(const InContext&) = delete;
  InContext& operator=(const InContext&) = delete;
  ~InContext() {
    Handle popped = nullptr;
    if (pushed_) {
      api().pop_context(&popped);
    }
  }

 private:
  bool pushed_;
};

// Lets this thread load code and allocate while a graph is being captured.
class OutsideCapture {
 public:
  OutsideCapture() { api().exchange_capture_mode(&mode_); }
  OutsideCapture(const OutsideCapture&) = delete;
  OutsideCapture& operator=(const OutsideCapture&) = delete;
  ~OutsideCapture() { api().exchange_capture_mode(&mode_); }

 private:
  int mode_ = capture_relaxed;
};

using Owned = std::shared_ptr<void>;

class CudaGpu final : public Gpu {
 public:
  explicit CudaGpu(int index) {
    check(api().device(&device_, index), "find the device");
    std::array<char, 256> name = {};
    size_t memory_bytes = 0;
    check(api().device_name(name.data(), name.size(), device_), "name the device");
    check(api().device_memory(&memory_bytes, device_), "size the device's memory");
    const int version = 10 * attribute(major_version) + attribute(minor_version);
    if (version < 80) {
      fail(TW_ERROR_NO_DEVICE, "cuda:{} is {}, an sm_{} GPU; expected sm_80 or later", index,
           name.data(), version);
    }
    overlaps_kernels_ = version >= 90;
    target_ = {.name = fmt::format("sm_{}{}", version, version == 90 ? "a" : ""),
               .lanes = 32,
               .processors = attribute(processor_count),
               .shared_bytes = attribute(max_shared_bytes)};
    info_ = {.name = name.data(),
             .target = target_.name,
             .kernel_families = target_.is_hopper() ? "hopper portable" : "portable",
             .processors = target_.processors,
             .memory_bytes = memory_bytes,
             .cache_bytes = static_cast<uint64_t>(attribute(l2_bytes))};
    check(api().version(&cuda_version_), "tell its version");
    cuda_version_ = std::min(cuda_version_ / 1000, newest_cuda);
  }

  [[nodiscard]] const DeviceInfo& describe() const override { return info_; }
  [[nodiscard]] const select::GpuTarget& target() const override { return target_; }

  void* allocate(size_t bytes) override {
    const OutsideCapture outside;
    void* buffer = nullptr;
    call(fmt::format("allocate {} bytes", bytes).c_str(), api().allocate, &buffer, bytes);
    return buffer;
  }

  void release(void* buffer) override {
    const OutsideCapture outside;
    call("free a buffer", api().release, buffer);
  }

  void* allocate_on(tw_stream stream, size_t bytes) override {
    void* block = nullptr;
    call("allocate scratch memory", api().allocate_on, &block, bytes, stream);
    return block;
  }

  // Whatever makes this fail also fails the stream's next call, which reports it.
  void release_on(tw_stream stream, void* block) noexcept override {
    const InContext in_context(context_);
    api().release_on(block, stream);
  }

  void copy(tw_stream stream, void* to, const void* from, size_t bytes) override {
    call("copy", api().copy, to, from, bytes, stream);
  }

  tw_stream create_stream() override {
    Handle stream = nullptr;
    call("create a stream", api().create_stream, &stream, stream_non_blocking);
    return stream;
  }

  void destroy_stream(tw_stream stream) override {
    call("destroy a stream", api().destroy_stream, stream);
  }

  void synchronize(tw_stream stream) override {
    call("finish the stream's work", api().synchronize, stream);
  }

  Replay record(tw_stream stream, std::function<void()> work) override {
    const Owned graph = capture(stream, work);
    Handle instance = nullptr;
    call("instantiate a graph", api().instantiate, &instance, graph.get(), 0ULL);
    return [this, stream, replay = Owned(instance, api().destroy_instance), start = create_event(),
            stop = create_event()] {
      call("record an event", api().record_event, start.get(), stream);
      call("launch a graph", api().launch_graph, replay.get(), stream);
      call("record an event", api().record_event, stop.get(), stream);
      synchronize(stream);
      float milliseconds = 0;
      call("read a time", api().milliseconds, &milliseconds, start.get(), stop.get());
      return 1e-3 * milliseconds;
    };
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
    LaunchAttribute attribute = {};
    const LaunchConfig config = configure(launch, &attribute);
    int count = 0;
    call("count resident clusters", api().resident_clusters, &count, launch.function, &config);
    return count;
  }

  TensorMap tensor_map(const BoxedTensor& tensor) override {
    const int unsigned_type = tensor.element_size / 2;  // of 1, 2 or 4 bytes: 0, 1, 2
    const std::array<uint32_t, 4> box = {
        static_cast<uint32_t>(hopper::row_bytes / tensor.element_size),
        static_cast<uint32_t>(tensor.box_lines), 1, 1};
    constexpr std::array<uint32_t, 4> steps = {1, 1, 1, 1};
    TensorMap map = {};
    call("describe a tensor to TMA", api().encode_tensor_map, &map, unsigned_type, 4, tensor.data,
         tensor.sizes.data(), tensor.byte_strides.data(), box.data(), steps.data(), 0,
         swizzle_128_bytes, promote_to_256_bytes, 0);
    return map;
  }

 private:
  [[nodiscard]] std::string binary_kind() const override {
    return fmt::format("{}-cuda{}", target_.name, cuda_version_);
  }

  std::string compile(const KernelSource& kernel) override {
    return compile_with_nvrtc(kernel, target_.name, cuda_version_).binary;
  }

  Function load(const std::string& binary, const std::string& name) override {
    const OutsideCapture outside;
    Handle module = nullptr;
    Handle entry = nullptr;
    call("load a kernel", api().load_module, &module, binary.data());
    call("find a kernel", api().function, &entry, module, name.c_str());
    call("grant a kernel its shared memory", api().set_function_attribute, entry,
         function_max_shared_bytes, target_.shared_bytes);
    return entry;
  }

  // A context takes a third of a second and much memory, so describing a device creates none.
  template <class... Parameters, class... Arguments>
  void call(const char* action, Result (*routine)(Parameters...), Arguments... arguments) {
    std::call_once(has_context_,
                   [&] { check(api().retain_context(&context_, device_), "create a context"); });
    const InContext in_context(context_);
    check(routine(arguments...), action);
  }

  [[nodiscard]] int attribute(DeviceAttribute which) const {
    int value = 0;
    check(api().device_attribute(&value, which, device_), "describe the device");
    return value;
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

  Owned create_event() {
    Handle event = nullptr;
    call("create an event", api().create_event, &event, 0U);
    return {event, api().destroy_event};
  }

  Owned capture(tw_stream stream, const std::function<void()>& work) {
    const auto finish = [&] {
      Handle graph = nullptr;
      call("capture a graph", api().end_capture, stream, &graph);
      return Owned(graph, api().destroy_graph);
    };
    call("begin to capture a graph", api().begin_capture, stream, capture_relaxed);
    try {
      work();
    } catch (...) {
      finish();
      throw;
    }
    return finish();
  }

  int device_ = 0;
  int cuda_version_ = 0;
  bool overlaps_kernels_ = false;
  select::GpuTarget target_;
  DeviceInfo info_;
  std::once_flag has_context_;
  Handle context_ = nullptr;
};

}  // namespace

int device_count() {
  int count = 0;
  check(api().device_count(&count), "count its devices");
  return count;
}

std::unique_ptr<Gpu> open_gpu(int index) {
  return std::make_unique<CudaGpu>(index);
}

}  // namespace tw::gpu::cuda
