/* NVIDIA GPUs. Where there is none, calls fail with TC_ERR_UNSUPPORTED_FAMILY. */
#ifndef TENSORCORE_CUDA_H
#define TENSORCORE_CUDA_H

#include "tensorcore/device.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
  char device_name[128];
  char compute_capability[16]; /* major.minor */
  int major;
  int minor;
  uint64_t global_memory_bytes;
  uint64_t shared_memory_per_block;
  uint32_t multiprocessor_count;
  uint32_t max_threads_per_block;
  uint32_t warp_size;
  bool supports_fp16;
  bool supports_bf16;
  bool supports_int8_tensor_core;
  bool supports_tf32;
  bool unified_memory;
} tc_cuda_device_info;

/* Only checks that there is such a GPU: tc_init has chosen the device. */
tc_status_t tc_cuda_init(tc_context* context);

int tc_cuda_device_count(void);
tc_status_t tc_cuda_device_at(int index, tc_cuda_device_info* info);

/* For later calls and buffers. Earlier buffers are copied there and back by each call. */
tc_status_t tc_cuda_select_device(tc_context* context, int index);

/* Tilewright's name for the kernel of this thread's last op; "none" if that ran elsewhere. */
const char* tc_cuda_last_kernel_name(void);

#ifdef __cplusplus
}
#endif
#endif
