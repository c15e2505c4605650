/* AMD GPUs. The calls are like those of cuda.h. */
#ifndef TENSORCORE_HIP_H
#define TENSORCORE_HIP_H

#include "tensorcore/device.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
  TC_HIP_VENDOR_UNKNOWN = 0,
  TC_HIP_VENDOR_INTEL = 1,
  TC_HIP_VENDOR_NVIDIA = 2,
  TC_HIP_VENDOR_AMD = 3,
  TC_HIP_VENDOR_ARM_MALI = 4
} tc_hip_vendor_t;

typedef struct {
  tc_hip_vendor_t vendor;
  char device_name[128];
  char driver_version[64]; /* empty, as is the next */
  char opencl_version[64];
  uint64_t global_memory_bytes;
  uint64_t local_memory_bytes;
  uint32_t compute_units;
  uint32_t max_workgroup_size;
  uint32_t preferred_subgroup_size;
  bool supports_fp16;
  bool supports_fp64;
  bool supports_int8_dot;
  bool unified_memory;
} tc_hip_device_info;

tc_status_t tc_hip_init(tc_context* context);

/* Of the context's GPU, or else the first. */
tc_status_t tc_hip_device_info_get(tc_context* context, tc_hip_device_info* info);

int tc_hip_device_count(void);
tc_status_t tc_hip_device_at(int index, tc_hip_device_info* info);
tc_status_t tc_hip_select_device(tc_context* context, int index);
const char* tc_hip_last_kernel_name(void);

#ifdef __cplusplus
}
#endif
#endif
