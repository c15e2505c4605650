#include "tune/resources.h"

#include <iterator>
#include <sstream>

#include "core/error.h"

namespace tw::tune {

void require_ok(tw_status status) {
  if (status != TW_OK) {
    throw Error(status, tw_last_error());
  }
}

std::vector<tw_device> available_devices() {
  std::vector<tw_device> devices;
  for (const int32_t kind : {TW_CPU, TW_CUDA, TW_HIP}) {
    const int32_t count = tw_device_count(kind);
    for (int32_t index = 0; index < count; ++index) {
      devices.push_back({kind, index});
    }
  }
  return devices;
}

tw_device_info describe(tw_device device) {
  tw_device_info info = {};
  info.struct_size = sizeof(info);
  require_ok(tw_device_describe(device, &info));
  return info;
}

std::vector<std::string> kernel_families(tw_device device) {
  std::istringstream words(describe(device).kernel_families);
  return {std::istream_iterator<std::string>(words), {}};
}

void copy_now(tw_device device, void* to, const void* from, size_t bytes) {
  const tw_context context = tw_default_context(device);
  require_ok(tw_copy(&context, to, from, bytes));
  require_ok(tw_synchronize(&context));
}

Buffer allocate(tw_device device, size_t bytes) {
  void* buffer = nullptr;
  require_ok(tw_buffer_allocate(device, bytes, &buffer));
  return {static_cast<std::byte*>(buffer), FreeBuffer{device}};
}

Packed pack(const tw_context& context, const tw_tensor& b) {
  tw_packed* packed = nullptr;
  require_ok(tw_pack(&context, &b, &packed));
  return Packed(packed);
}

Stream::Stream(tw_device device) : device_(device) {
  require_ok(tw_stream_create(device, &stream_));
}

Stream::~Stream() {
  tw_stream_destroy(device_, stream_);
}

tw_context Stream::context(const char* kernel) const {
  tw_context context = tw_default_context(device_);
  context.stream = stream_;
  context.kernel = kernel;
  return context;
}

}  // namespace tw::tune
