/* Version, status codes and diagnostics. */
#ifndef TILEWRIGHT_BASE_H
#define TILEWRIGHT_BASE_H

#include <stddef.h>
#include <stdint.h>

#define TW_VERSION_MAJOR 0
#define TW_VERSION_MINOR 1
#define TW_VERSION_PATCH 0

/* On Windows a caller needs no dllimport, so one header serves the DLL and the static library. */
#if !defined(_WIN32)
#define TW_API __attribute__((visibility("default")))
#elif defined(TW_BUILDING_LIBRARY)
#define TW_API __declspec(dllexport)
#else
#define TW_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* On any status but TW_OK, tw_last_error() names the cause. Arguments are checked, and scratch
 * memory and kernels obtained, before an output is written. */
typedef enum tw_status {
  TW_OK = 0,
  TW_ERROR_ARGUMENT = 1,  /* a shape, pointer, device or option is wrong */
  TW_ERROR_TYPE = 2,      /* the op does not take this element type, or this mix of them */
  TW_ERROR_MEMORY = 3,    /* out of host or device memory */
  TW_ERROR_NO_DEVICE = 4, /* the device or its driver is missing */
  TW_ERROR_COMPILER = 5,  /* the GPU compiler is missing or failed */
  TW_ERROR_DEVICE = 6,    /* the driver reported a failure */
  TW_ERROR_INTERNAL = 7,
  TW_ERROR_FILE = 8,     /* a file cannot be read or written */
  TW_ERROR_FORMAT = 9,   /* a file's contents are damaged, unknown or past a limit */
  TW_ERROR_STOPPED = 10, /* a callback asked for the work to stop */
  TW_ERROR_PEER = 11     /* another process, or the store at which they meet, does not answer */
} tw_status;

/* The loaded library's version, as "major.minor.patch". */
TW_API const char* tw_version(void);

/* Why this thread's last failed call failed. Valid until its next failed call. */
TW_API const char* tw_last_error(void);

/* The kernel that served this thread's last op; its first word is the kernel's family. Valid until
 * the thread's next op. */
TW_API const char* tw_last_kernel(void);

#ifdef __cplusplus
}
#endif
#endif
