#include "core/device.h"

#include <algorithm>

#include "api/boundary.h"
#include "cpu/backend.h"
#include "gpu/backend.h"

using tw::fail;
using tw::api::backend_for;
using tw::api::guard;
using tw::api::read_context;
using tw::api::require_pointer;

tw_status tw_device_parse(const char* name, tw_device* device) {
  return guard([&] {
    require_pointer(name, "name");
    require_pointer(device, "device") = tw::parse_device(name);
  });
}

int32_t tw_device_count(int32_t kind) {
  int32_t count = 0;
  guard([&] {
    if (kind != TW_CPU && kind != TW_CUDA && kind != TW_HIP) {
      fail(TW_ERROR_ARGUMENT, "kind is {}; expected a tw_device_kind", kind);
    }
    count = kind == TW_CPU ? 1 : tw::gpu::device_count(static_cast<tw_device_kind>(kind));
  });
  return count;
}

tw_status tw_device_describe(tw_device device, tw_device_info* info) {
  return guard([&] {
    tw::api::require_struct(info, "info");
    const tw::DeviceInfo& known = backend_for(device).describe();
    *info = {.struct_size = info->struct_size,
             .name = known.name.c_str(),
             .target = known.target.c_str(),
             .kernel_families = known.kernel_families.c_str(),
             .processors = known.processors,
             .memory_bytes = known.memory_bytes,
             .cache_bytes = known.cache_bytes};
  });
}

tw_status tw_set_thread_count(int32_t count) {
  return guard([&] {
    if (count < 0 || count > tw::cpu::max_thread_count) {
      fail(TW_ERROR_ARGUMENT, "the thread count is {}; expected 0 to {}", count,
           tw::cpu::max_thread_count);
    }
    tw::cpu::set_thread_count(count);
  });
}

int32_t tw_thread_count() {
  return tw::cpu::thread_count();
}

tw_status tw_buffer_allocate(tw_device device, size_t bytes, void** buffer) {
  return guard([&] {
    require_pointer(buffer, "buffer");
    tw::Backend& backend = backend_for(device);
    *buffer = bytes == 0 ? nullptr : backend.allocate(bytes);
  });
}

tw_status tw_buffer_free(tw_device device, void* buffer) {
  return guard([&] {
    if (buffer != nullptr) {
      backend_for(device).release(buffer);
    }
  });
}

tw_status tw_copy(const tw_context* context, void* to, const void* from, size_t bytes) {
  return guard([&] {
    const auto call = read_context(&require_pointer(context, "context"), {});
    tw::Backend& backend = backend_for(call.device);
    if (bytes == 0) {
      return;
    }
    if (to == nullptr || from == nullptr) {
      fail(TW_ERROR_ARGUMENT, "{} is null", to == nullptr ? "to" : "from");
    }
    const auto [low, high] =
        std::minmax({reinterpret_cast<uintptr_t>(to), reinterpret_cast<uintptr_t>(from)});
    if (high - low < bytes) {
      fail(TW_ERROR_ARGUMENT, "to overlaps from; expected two separate ranges of {} bytes", bytes);
    }
    backend.copy(call.context.stream, to, from, bytes);
  });
}

tw_status tw_stream_create(tw_device device, tw_stream* stream) {
  return guard([&] {
    require_pointer(stream, "stream");
    *stream = backend_for(device).create_stream();
  });
}

tw_status tw_stream_destroy(tw_device device, tw_stream stream) {
  return guard([&] {
    if (stream != nullptr) {
      backend_for(device).destroy_stream(stream);
    }
  });
}

tw_status tw_synchronize(const tw_context* context) {
  return guard([&] {
    const auto call = read_context(&require_pointer(context, "context"), {});
    backend_for(call.device).synchronize(call.context.stream);
  });
}

const char* tw_cache_folder() {
  const char* folder = "";
  guard([&] { folder = tw::gpu::cache_folder().c_str(); });
  return folder;
}

tw_status tw_add_compiler_folder(const char* folder) {
  return guard([&] { tw::gpu::add_compiler_folder(&require_pointer(folder, "folder")); });
}
