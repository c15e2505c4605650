// Memory, streams, graphs and modules, through the calls that CUDA and HIP have in common.
#pragma once

#include <optional>

#include "gpu/driver_api.h"
#include "gpu/gpu.h"

namespace tw::gpu {

class DriverGpu : public Gpu {
 public:
  [[nodiscard]] const DeviceInfo& describe() const final { return info_; }
  [[nodiscard]] const select::GpuTarget& target() const final { return target_; }

  uint64_t free_memory() final;
  std::shared_ptr<void> allocate_mapped(size_t bytes) final;
  void* allocate(size_t bytes) final;
  void* allocate_managed(size_t bytes) final;
  void release(void* buffer) final;
  void* allocate_on(tw_stream stream, size_t bytes) final;
  void release_on(tw_stream stream, void* block) noexcept final;

  // For a GPU with no clusters.
  int resident_clusters(const Launch& launch) override;

  tw_stream create_stream() final;
  void destroy_stream(tw_stream stream) final;
  void synchronize(tw_stream stream) final;
  Wait mark(tw_stream stream) final;
  Graph capture(tw_stream stream, std::function<void()> work) final;
  Replay record(tw_stream stream, std::function<void()> work) final;

 protected:
  // Fills in the device's name and memory; the rest of `info_` and `target_` is the vendor's.
  DriverGpu(const DriverApi& driver, int index);

  // What the cache calls the binaries that this GPU can load. compile() makes the first kind.
  [[nodiscard]] virtual std::vector<std::string> binary_kinds() const = 0;
  virtual std::string compile(const KernelSource& kernel) = 0;
  virtual Function load(const std::string& binary, const KernelSource& kernel);

  // Makes this the thread's GPU. If that was a change, gives what restore_current needs to undo it.
  virtual std::optional<int> make_current() = 0;
  virtual void restore_current(int previous) noexcept = 0;

  // Calls the driver for this GPU, and leaves the thread's own as it was.
  template <class... Parameters, class... Arguments>
  Result try_call(Result (*routine)(Parameters...), Arguments... arguments) {
    const std::optional<int> previous = make_current();
    const Result result = routine(arguments...);
    if (previous) {
      restore_current(*previous);
    }
    return result;
  }

  template <class... Parameters, class... Arguments>
  void call(const char* action, Result (*routine)(Parameters...), Arguments... arguments) {
    driver_.check(try_call(routine, arguments...), action);
  }

  [[nodiscard]] int attribute(int which) const;

  int device_ = 0;
  select::GpuTarget target_;
  DeviceInfo info_;

 private:
  using Owned = std::shared_ptr<void>;

  Function obtain(const KernelSource& kernel) final;
  Owned create_event(unsigned flags);
  Owned capture_nodes(tw_stream stream, const std::function<void()>& work);

  const DriverApi& driver_;
};

}  // namespace tw::gpu
