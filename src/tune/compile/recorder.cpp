#include "tune/compile/recorder.h"

#include <algorithm>
#include <deque>

#include "gpu/backend.h"
#include "gpu/gpu.h"

namespace tw::tune {
namespace {

class Recorder final : public gpu::Gpu {
 public:
  explicit Recorder(select::GpuTarget target) : target_(std::move(target)) {}

  std::deque<LaunchedKernel> kernels;

  [[nodiscard]] const DeviceInfo& describe() const override { return info_; }
  [[nodiscard]] const select::GpuTarget& target() const override { return target_; }

  void launch(tw_stream /*stream*/, const gpu::Launch& launch, const void* /*arguments*/) override {
    int& most = static_cast<LaunchedKernel*>(launch.function)->shared_bytes;
    most = std::max(most, launch.shared_bytes);
  }

  uint64_t free_memory() override { return info_.memory_bytes; }

  std::shared_ptr<void> allocate_mapped(size_t bytes) override {
    return {std::calloc(bytes, 1), std::free};
  }

  // Buffers never overlap, since the ops check that.
  void* allocate(size_t bytes) override {
    const uintptr_t start = next_address_.fetch_add(round_up(bytes + 1, 256));
    return reinterpret_cast<void*>(start);
  }

  void* allocate_on(tw_stream /*stream*/, size_t bytes) override { return allocate(bytes); }
  void release(void* /*buffer*/) override {}
  void release_on(tw_stream /*stream*/, void* /*block*/) noexcept override {}
  void copy(tw_stream /*stream*/, void* /*to*/, const void* /*from*/, size_t /*bytes*/) override {}

  tw_stream create_stream() override { return this; }
  void destroy_stream(tw_stream /*stream*/) override {}
  void synchronize(tw_stream /*stream*/) override {}

  Wait mark(tw_stream /*stream*/) override {
    return [] {};
  }

  Graph capture(tw_stream /*stream*/, std::function<void()> work) override { return work; }

  Replay record(tw_stream /*stream*/, std::function<void()> work) override {
    work();
    return [] { return 0.0; };
  }

  int resident_clusters(const gpu::Launch& /*launch*/) override { return target_.processors; }
  TensorMap tensor_map(const gpu::BoxedTensor& /*tensor*/) override { return {}; }
  TensorMap window_map(const gpu::WindowedTensor& /*tensor*/) override { return {}; }
  std::string assembly(const gpu::KernelSource& /*kernel*/) override { return {}; }

 private:
  gpu::Function obtain(const gpu::KernelSource& kernel) override {
    const std::scoped_lock lock(mutex_);
    return &kernels.emplace_back(LaunchedKernel{kernel});
  }

  select::GpuTarget target_;
  DeviceInfo info_ = {.name = "Absent " + target_.name,
                      .target = target_.name,
                      .kernel_families = target_.kernel_families(),
                      .processors = target_.processors,
                      .memory_bytes = uint64_t{1} << 40};
  std::atomic<uintptr_t> next_address_ = 1 << 20;
  std::mutex mutex_;
};

}  // namespace

std::vector<LaunchedKernel> record_kernels(const select::GpuTarget& target,
                                           const std::function<void(tw_device)>& calls) {
  auto recorder = std::make_unique<Recorder>(target);
  const std::deque<LaunchedKernel>& kernels = recorder->kernels;
  calls(gpu::add_stand_in(target.is_nvidia() ? TW_CUDA : TW_HIP, std::move(recorder)));
  return {kernels.begin(), kernels.end()};
}

}  // namespace tw::tune
