#include "gpu/cuda_api.h"

#include "core/error.h"

namespace tw::gpu::cuda {
namespace {

const char* text_of(const Api& driver, Result result) {
  const char* text = nullptr;
  driver.error_text(result, &text);
  return text != nullptr ? text : "unknown error";
}

Api load() {
  Api driver = {SharedLibrary({"libcuda.so.1"}, TW_ERROR_NO_DEVICE,
                              "no NVIDIA GPU can be used: the NVIDIA driver is not installed")};
  if (const Result result = driver.init(0); result != 0) {
    fail(TW_ERROR_NO_DEVICE, "no NVIDIA GPU can be used: {}", text_of(driver, result));
  }
  return driver;
}

}  // namespace

const Api& api() {
  static const Api driver = load();
  return driver;
}

void check(Result result, const char* action) {
  if (result == 0) {
    return;
  }
  fail(result == out_of_memory ? TW_ERROR_MEMORY : TW_ERROR_DEVICE, "CUDA could not {}: {}{}",
       action, text_of(api(), result),
       result == not_initialized ? " (CUDA does not work in a child forked after its first use)"
                                 : "");
}

}  // namespace tw::gpu::cuda
