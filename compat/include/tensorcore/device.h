/* The context, buffers and streams. */
#ifndef TENSORCORE_DEVICE_H
#define TENSORCORE_DEVICE_H

#include <stdbool.h>
#include <stdint.h>

#include "tensorcore/dtype.h"
#include "tensorcore/status.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tc_context tc_context;
typedef struct tc_buffer tc_buffer;
typedef struct tc_stream tc_stream;

/* No device of ours is an Apple GPU. */
typedef enum {
  TC_FAMILY_UNKNOWN = 0,
  TC_FAMILY_APPLE7 = 7,
  TC_FAMILY_APPLE8 = 8,
  TC_FAMILY_APPLE9 = 9,
  TC_FAMILY_APPLE10 = 10,
  TC_FAMILY_APPLE11 = 11
} tc_family_t;

typedef struct {
  tc_family_t family;
  char name[128]; /* "portable-cpu", "cuda" or "hip" */
  uint64_t max_buffer_bytes;
  uint64_t recommended_working_set_bytes;
  uint32_t max_threadgroup_memory;
  uint32_t max_threads_per_threadgroup;
  uint32_t thread_execution_width;

  /* The first four are about Apple's hardware, and false. bf16 and i8 work all the same. */
  bool unified_memory;
  bool supports_bf16_simdgroup;
  bool supports_i8_simdgroup;
  bool supports_tensorops_m5;
  bool supports_fp64_native;
} tc_device_info;

/* A process has one context. Asked again, tc_init gives it with TC_ERR_ALREADY_INITIALIZED, and it
 * then takes one more tc_shutdown. Its device is the one that TENSORCORE_DEVICE names ("cpu",
 * "cuda[:N]" or "hip[:N]"), else the first GPU, else the CPU. */
tc_status_t tc_init(tc_context** context);
tc_status_t tc_shutdown(tc_context* context);

tc_status_t tc_device_info_get(tc_context* context, tc_device_info* info);

/* On a GPU a buffer is managed memory. */
tc_status_t tc_buffer_alloc(tc_context* context, size_t bytes, tc_buffer** buffer);
tc_status_t tc_buffer_free(tc_context* context, tc_buffer* buffer);

/* The host may use `*data` between calls, until the buffer is freed, demoted or discarded. */
tc_status_t tc_buffer_map(tc_buffer* buffer, void** data);
size_t tc_buffer_size(const tc_buffer* buffer);

/* Borrows host memory. On a GPU, each call copies it there and back. */
tc_status_t tc_buffer_from_ptr(tc_context* context, void* data, size_t bytes, tc_buffer** buffer);

/* A call that is given a stream may return before its work is done. No other does. */
tc_status_t tc_stream_create(tc_context* context, tc_stream** stream);
tc_status_t tc_stream_destroy(tc_context* context, tc_stream* stream);
tc_status_t tc_stream_sync(tc_stream* stream);

#ifdef __cplusplus
}
#endif
#endif
