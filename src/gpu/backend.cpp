#include "gpu/backend.h"

#include <map>
#include <mutex>

#include "core/device.h"
#include "core/error.h"
#include "gpu/cuda_gpu.h"
#include "gpu/hip_gpu.h"

namespace tw::gpu {
namespace {

std::mutex mutex;

// Never destroyed: other threads, and other libraries' destructors, may still call at exit.
auto& open_gpus() {
  static auto& gpus = *new std::map<std::pair<int, int>, std::unique_ptr<Backend>>;
  return gpus;
}

}  // namespace

int device_count(tw_device_kind kind) {
  return kind == TW_HIP ? hip::device_count() : cuda::device_count();
}

Backend& backend(tw_device device) {
  const std::lock_guard lock(mutex);
  auto& gpus = open_gpus();
  const std::pair key = {device.kind, device.index};
  if (!gpus.contains(key)) {
    const int count = device_count(static_cast<tw_device_kind>(device.kind));
    if (device.index < 0 || device.index >= count) {
      fail(TW_ERROR_NO_DEVICE, "{} does not exist; this machine has {} of its kind",
           device_name(device), count);
    }
    gpus.emplace(
        key, device.kind == TW_HIP ? hip::open_gpu(device.index) : cuda::open_gpu(device.index));
  }
  return *gpus.at(key);
}

tw_device add_stand_in(tw_device_kind kind, std::unique_ptr<Backend> stand_in) {
  constexpr int first_index = 1 << 20;
  const std::lock_guard lock(mutex);
  const int index = first_index + static_cast<int>(open_gpus().size());
  open_gpus().emplace(std::pair<int, int>{kind, index}, std::move(stand_in));
  return {kind, index};
}

}  // namespace tw::gpu
