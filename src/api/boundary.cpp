#include "api/boundary.h"

#include <array>
#include <cstdio>
#include <cstdlib>
#include <new>

#include "core/device.h"
#include "cpu/backend.h"
#include "gpu/backend.h"

namespace tw::api {
namespace {

// Of fixed size, so that running out of memory can be reported.
thread_local std::array<char, 4096> last_error = {};
thread_local const char* last_kernel = "";

tw_status report(tw_status status, const char* message) {
  std::snprintf(last_error.data(), last_error.size(), "%s", message);
  return status;
}

}  // namespace

tw_status report_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return report(error.status(), error.what());
  } catch (const std::bad_alloc&) {
    return report(TW_ERROR_MEMORY, "out of host memory");
  } catch (const std::exception& error) {
    return report(TW_ERROR_INTERNAL, error.what());
  } catch (...) {
    return report(TW_ERROR_INTERNAL, "a callback threw an exception");
  }
}

Call read_context(const tw_context* context, tw_device default_device) {
  if (context == nullptr) {
    return {default_device, {}};
  }
  require_struct(context, "context");
  const tw_allocator* allocator = context->allocator;
  if (allocator != nullptr && (allocator->allocate == nullptr || allocator->release == nullptr)) {
    fail(TW_ERROR_ARGUMENT, "context.allocator has a null function; expected both");
  }
  const char* kernel = context->kernel == nullptr ? "" : context->kernel;
  return {context->device, {context->stream, allocator, kernel}};
}

Backend& backend_for(tw_device device) {
  if (device == cpu_device) {
    return cpu::backend();
  }
  if (device.kind != TW_CUDA && device.kind != TW_HIP) {
    fail(TW_ERROR_NO_DEVICE, "{} does not exist; expected cpu, cuda[:N] or hip[:N]",
         device_name(device));
  }
  return gpu::backend(device);
}

void set_last_kernel(const char* kernel) {
  last_kernel = kernel;
}

bool is_logging() {
  static const char* const setting = std::getenv("TILEWRIGHT_LOG");
  return setting != nullptr && *setting != '\0' && std::string_view(setting) != "0";
}

}  // namespace tw::api

const char* tw_version() {
  return TW_VERSION_TEXT;
}

const char* tw_last_error() {
  return tw::api::last_error.data();
}

const char* tw_last_kernel() {
  return tw::api::last_kernel;
}
