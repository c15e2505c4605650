// What every C function does on the way in and out.
#pragma once

#include "core/backend.h"
#include "core/error.h"

namespace tw::api {

// Records the exception in flight for tw_last_error(), and returns its status.
tw_status report_exception() noexcept;

// Runs the body of a C function.
template <class Body>
tw_status guard(Body&& body) noexcept {
  try {
    body();
    return TW_OK;
  } catch (...) {
    return report_exception();
  }
}

template <class T>
T& require_pointer(T* pointer, const char* name) {
  if (pointer == nullptr) {
    fail(TW_ERROR_ARGUMENT, "{} is null", name);
  }
  return *pointer;
}

inline void require_range(int64_t value, const char* name, int64_t lowest, int64_t highest) {
  if (value < lowest || value > highest) {
    fail(TW_ERROR_ARGUMENT, "{} is {}; expected {} to {}", name, value, lowest, highest);
  }
}

// A caller's struct that starts with its own size. Each has had one size so far; when one grows,
// this is where a shorter one gets defaults for the fields that it lacks.
template <class Struct>
Struct& require_struct(Struct* pointer, const char* name) {
  Struct& value = require_pointer(pointer, name);
  if (value.struct_size != sizeof(Struct)) {
    fail(TW_ERROR_ARGUMENT, "{}.struct_size is {}; this version of the library expects {}", name,
         value.struct_size, sizeof(Struct));
  }
  return value;
}

// Where a call runs.
struct Call {
  tw_device device;
  Context context;
};

// Reads a caller's context, which may be null.
Call read_context(const tw_context* context, tw_device default_device);

// Fails if the device is not there.
Backend& backend_for(tw_device device);

void set_last_kernel(const char* kernel);

// Whether TILEWRIGHT_LOG asks for a line on stderr for each op.
bool is_logging();

}  // namespace tw::api
