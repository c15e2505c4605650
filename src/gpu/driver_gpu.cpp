#include "gpu/driver_gpu.h"

#include "core/error.h"
#include "gpu/backend.h"
#include "gpu/disk_cache.h"

namespace tw::gpu {
namespace {

// Lets this thread load code and allocate while a graph is being captured.
class OutsideCapture {
 public:
  explicit OutsideCapture(const DriverApi& driver) : driver_(driver) {
    driver_.exchange_capture_mode(&mode_);
  }
  OutsideCapture(const OutsideCapture&) = delete;
  OutsideCapture& operator=(const OutsideCapture&) = delete;
  ~OutsideCapture() { driver_.exchange_capture_mode(&mode_); }

 private:
  const DriverApi& driver_;
  int mode_ = capture_relaxed;
};

}  // namespace

DriverGpu::DriverGpu(const DriverApi& driver, int index) : driver_(driver) {
  driver.check(driver.device(&device_, index), "find the device");
  std::array<char, 256> name = {};
  size_t memory_bytes = 0;
  driver.check(driver.device_name(name.data(), name.size(), device_), "name the device");
  driver.check(driver.device_memory(&memory_bytes, device_), "size the device's memory");
  info_.name = name.data();
  info_.memory_bytes = memory_bytes;
}

int DriverGpu::attribute(int which) const {
  int value = 0;
  driver_.check(driver_.device_attribute(&value, which, device_), "describe the device");
  return value;
}

int DriverGpu::resident_clusters(const Launch& launch) {
  int count = 0;
  call("count resident blocks", driver_.resident_blocks, &count, launch.function, launch.threads,
       launch.shared_bytes);
  return count * target_.processors;
}

Function DriverGpu::obtain(const KernelSource& kernel) {
  if (!kernel.edited_binary.empty()) {
    return load(kernel.edited_binary, kernel);
  }
  return load(
      cached_binary(cache_folder(), kernel, binary_kinds(), [&] { return compile(kernel); }),
      kernel);
}

Function DriverGpu::load(const std::string& binary, const KernelSource& kernel) {
  const OutsideCapture outside(driver_);
  Handle module = nullptr;
  Handle entry = nullptr;
  call("load a kernel", driver_.load_module, &module, binary.data());
  call("find a kernel", driver_.function, &entry, module, kernel.name.c_str());
  return entry;
}

void* DriverGpu::allocate(size_t bytes) {
  const OutsideCapture outside(driver_);
  void* buffer = nullptr;
  call(fmt::format("allocate {} bytes", bytes).c_str(), driver_.allocate, &buffer, bytes);
  return buffer;
}

void* DriverGpu::allocate_managed(size_t bytes) {
  const OutsideCapture outside(driver_);
  void* buffer = nullptr;
  call("allocate managed memory", driver_.allocate_managed, &buffer, bytes, managed_for_any_stream);
  return buffer;
}

uint64_t DriverGpu::free_memory() {
  size_t free = 0;
  size_t total = 0;
  call("size the free memory", driver_.free_memory, &free, &total);
  return free;
}

std::shared_ptr<void> DriverGpu::allocate_mapped(size_t bytes) {
  const OutsideCapture outside(driver_);
  void* memory = nullptr;
  call("map host memory", driver_.allocate_mapped, &memory, bytes, host_memory_mapped);
  return {memory, [this](void* block) { try_call(driver_.release_mapped, block); }};
}

void DriverGpu::release(void* buffer) {
  const OutsideCapture outside(driver_);
  call("free a buffer", driver_.release, buffer);
}

void* DriverGpu::allocate_on(tw_stream stream, size_t bytes) {
  void* block = nullptr;
  call("allocate scratch memory", driver_.allocate_on, &block, bytes, stream);
  return block;
}

// Whatever makes this fail also fails the stream's next call, which reports it.
void DriverGpu::release_on(tw_stream stream, void* block) noexcept {
  try_call(driver_.release_on, block, stream);
}

tw_stream DriverGpu::create_stream() {
  Handle stream = nullptr;
  call("create a stream", driver_.create_stream, &stream, stream_non_blocking);
  return stream;
}

void DriverGpu::destroy_stream(tw_stream stream) {
  call("destroy a stream", driver_.destroy_stream, stream);
}

void DriverGpu::synchronize(tw_stream stream) {
  call("finish the stream's work", driver_.synchronize, stream);
  report_fault();
}

Wait DriverGpu::mark(tw_stream stream) {
  const Owned event = create_event(event_without_time);
  call("record an event", driver_.record_event, event.get(), stream);
  return [this, event] {
    call("finish the stream's work", driver_.wait_for_event, event.get());
    report_fault();
  };
}

Graph DriverGpu::capture(tw_stream stream, std::function<void()> work) {
  const Owned graph = capture_nodes(stream, work);
  Handle instance = nullptr;
  call("instantiate a graph", driver_.instantiate, &instance, graph.get(), 0ULL);
  return [this, stream, owned = Owned(instance, driver_.destroy_instance)] {
    call("launch a graph", driver_.launch_graph, owned.get(), stream);
  };
}

Replay DriverGpu::record(tw_stream stream, std::function<void()> work) {
  return [this, stream, graph = capture(stream, std::move(work)), start = create_event(0),
          stop = create_event(0)] {
    call("record an event", driver_.record_event, start.get(), stream);
    graph();
    call("record an event", driver_.record_event, stop.get(), stream);
    synchronize(stream);
    float milliseconds = 0;
    call("read a time", driver_.milliseconds, &milliseconds, start.get(), stop.get());
    return 1e-3 * milliseconds;
  };
}

DriverGpu::Owned DriverGpu::create_event(unsigned flags) {
  Handle event = nullptr;
  call("create an event", driver_.create_event, &event, flags);
  return {event, driver_.destroy_event};
}

DriverGpu::Owned DriverGpu::capture_nodes(tw_stream stream, const std::function<void()>& work) {
  const auto finish = [&] {
    Handle graph = nullptr;
    call("capture a graph", driver_.end_capture, stream, &graph);
    return Owned(graph, driver_.destroy_graph);
  };
  call("begin to capture a graph", driver_.begin_capture, stream, capture_relaxed);
  try {
    work();
  } catch (...) {
    finish();
    throw;
  }
  return finish();
}

}  // namespace tw::gpu
