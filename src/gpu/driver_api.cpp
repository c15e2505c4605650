#include "gpu/driver_api.h"

#include "core/error.h"

namespace tw::gpu {
namespace {

const char* text_of(const DriverApi& driver, Result result) {
  const char* text = nullptr;
  driver.error_text(result, &text);
  return text != nullptr ? text : "unknown error";
}

}  // namespace

DriverApi DriverApi::open(tw_device_kind kind, const std::vector<std::string>& paths) {
  const char* vendor = kind == TW_CUDA ? "NVIDIA" : "AMD";
  const char* software = kind == TW_CUDA ? "the NVIDIA driver" : "the HIP runtime";
  const char* package = kind == TW_CUDA ? "nvidia-driver, or NVIDIA's cuda-drivers"
                                        : "hip-runtime-amd, from ROCm or conda-forge";
  DriverApi driver = {
      kind,
      SharedLibrary(
          paths, TW_ERROR_NO_DEVICE,
          fmt::format(
              "no {} GPU can be used: {} is not installed or cannot be loaded; its package is {}",
              vendor, software, package))};
  if (const Result result = driver.init(0); result != 0) {
    fail(TW_ERROR_NO_DEVICE, "no {} GPU can be used: {}", vendor, text_of(driver, result));
  }
  return driver;
}

void DriverApi::check(Result result, const char* action) const {
  if (result == 0) {
    return;
  }
  const bool may_be_forked = kind == TW_CUDA && result == not_initialized;
  fail(result == out_of_memory ? TW_ERROR_MEMORY : TW_ERROR_DEVICE, "{} could not {}: {}{}",
       kind == TW_CUDA ? "CUDA" : "HIP", action, text_of(*this, result),
       may_be_forked ? " (CUDA does not work in a child forked after its first use)" : "");
}

int DriverApi::count_devices() const {
  int count = 0;
  check(device_count(&count), "count its devices");
  return count;
}

}  // namespace tw::gpu
