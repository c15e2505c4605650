// Failures are exceptions inside the adapter, and a status at its boundary.
#pragma once

#include "tensorcore/status.h"
#include "tilewright/base.h"

namespace tc {

struct Failure {
  tc_status_t status;
  const char* cause;
};

inline void require(bool holds, const char* cause, tc_status_t status = TC_ERR_INVALID_ARG) {
  if (!holds) {
    throw Failure{status, cause};
  }
}

// What an argument points to.
template <class T>
T& given(T* pointer) {
  require(pointer != nullptr, "an argument is null");
  return *pointer;
}

// Throws unless a call of the library succeeded.
void check(tw_status status);

// The status of the exception in flight.
tc_status_t report_exception() noexcept;

// Runs the body of a C function.
template <class Body>
tc_status_t guard(const Body& body) noexcept {
  try {
    body();
    return TC_OK;
  } catch (...) {
    return report_exception();
  }
}

}  // namespace tc
