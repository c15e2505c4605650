#include "status.h"

#include <cstdio>
#include <cstdlib>
#include <new>
#include <string_view>

namespace tc {
namespace {

tc_status_t translate(tw_status status) {
  switch (status) {
    case TW_ERROR_ARGUMENT:
      return TC_ERR_INVALID_ARG;
    case TW_ERROR_TYPE:
      return TC_ERR_UNSUPPORTED_DTYPE;
    case TW_ERROR_MEMORY:
      return TC_ERR_ALLOC;
    case TW_ERROR_NO_DEVICE:
      return TC_ERR_NO_DEVICE;
    case TW_ERROR_COMPILER:
      return TC_ERR_PIPELINE;
    case TW_ERROR_DEVICE:
      return TC_ERR_DISPATCH;
    default:
      return TC_ERR_INTERNAL;
  }
}

// The interface has no call that gives a cause.
tc_status_t report(const Failure& failure) {
  const char* setting = std::getenv("TILEWRIGHT_LOG");
  if (setting != nullptr && *setting != '\0' && std::string_view(setting) != "0") {
    std::fprintf(stderr, "tensorcore: %s: %s\n", tc_status_string(failure.status), failure.cause);
  }
  return failure.status;
}

}  // namespace

void check(tw_status status) {
  if (status != TW_OK) {
    throw Failure{translate(status), tw_last_error()};
  }
}

tc_status_t report_exception() noexcept {
  try {
    throw;
  } catch (const Failure& failure) {
    return report(failure);
  } catch (const std::bad_alloc&) {
    return report({TC_ERR_ALLOC, "out of host memory"});
  } catch (...) {
    return report({TC_ERR_INTERNAL, "an unexpected exception"});
  }
}

}  // namespace tc

const char* tc_status_string(tc_status_t status) {
  switch (status) {
    case TC_OK:
      return "ok";
    case TC_ERR_NOT_INITIALIZED:
      return "context not initialized";
    case TC_ERR_ALREADY_INITIALIZED:
      return "context already initialized";
    case TC_ERR_NO_DEVICE:
      return "no such device";
    case TC_ERR_UNSUPPORTED_FAMILY:
      return "unsupported on this machine";
    case TC_ERR_UNSUPPORTED_DTYPE:
      return "dtype unsupported by this call";
    case TC_ERR_INVALID_SHAPE:
      return "invalid tensor shape";
    case TC_ERR_INVALID_ARG:
      return "invalid argument";
    case TC_ERR_ALLOC:
      return "allocation failure";
    case TC_ERR_KERNEL_NOT_FOUND:
      return "kernel not found";
    case TC_ERR_PIPELINE:
      return "the GPU compiler is missing or failed";
    case TC_ERR_DISPATCH:
      return "the GPU driver reported a failure";
    case TC_ERR_INTERNAL:
      return "internal error";
  }
  return "unknown status";
}
