// The C API's devices and handles, for C++: a handle has one owner, and a failure throws Error.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "tilewright/tilewright.h"

namespace tw::tune {

// Throws this thread's last error unless `status` is TW_OK.
void require_ok(tw_status status);

// Every device that can be used: the CPU, then the GPUs.
std::vector<tw_device> available_devices();

tw_device_info describe(tw_device device);

// Fastest first.
std::vector<std::string> kernel_families(tw_device device);

// Returns when the bytes have arrived.
void copy_now(tw_device device, void* to, const void* from, size_t bytes);

struct FreeBuffer {
  tw_device device;
  void operator()(std::byte* buffer) const { tw_buffer_free(device, buffer); }
};
using Buffer = std::unique_ptr<std::byte, FreeBuffer>;

Buffer allocate(tw_device device, size_t bytes);

struct FreePacked {
  void operator()(tw_packed* packed) const { tw_packed_free(packed); }
};
using Packed = std::unique_ptr<tw_packed, FreePacked>;

Packed pack(const tw_context& context, const tw_tensor& b);

class Stream {
 public:
  explicit Stream(tw_device device);
  ~Stream();
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  // For ops on this stream. `kernel` is as in tw_context.
  [[nodiscard]] tw_context context(const char* kernel = nullptr) const;

 private:
  tw_device device_;
  tw_stream stream_ = nullptr;
};

}  // namespace tw::tune
