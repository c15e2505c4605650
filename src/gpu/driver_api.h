// What the CUDA driver and the HIP runtime have in common: the same calls under other names.
// Device pointers are passed as void*, which has CUdeviceptr's size and calling convention.
#pragma once

#include "gpu/shared_library.h"
#include "tilewright/device.h"

namespace tw::gpu {

using Result = int;
using Handle = void*;  // a context, stream, event, module, function or graph

enum ErrorCode { out_of_memory = 2, not_initialized = 3 };

constexpr unsigned stream_non_blocking = 1;
constexpr unsigned host_memory_mapped = 2;
constexpr unsigned managed_for_any_stream = 1;
constexpr unsigned event_without_time = 2;
constexpr int capture_relaxed = 2;

struct DriverApi {
  // Loads and initialises the first of `paths` that there is. Fails, naming the cause, if it has no
  // GPU.
  static DriverApi open(tw_device_kind kind, const std::vector<std::string>& paths);

  // Fails unless `result` is success. `action` completes "CUDA could not ...".
  void check(Result result, const char* action) const;

  [[nodiscard]] int count_devices() const;

  [[nodiscard]] SharedLibrary::Symbol either(const char* cuda, const char* hip) const {
    return library[kind == TW_CUDA ? cuda : hip];
  }

  tw_device_kind kind;
  SharedLibrary library;

  Result (*init)(unsigned) = either("cuInit", "hipInit");
  Result (*error_text)(Result, const char**) = either("cuGetErrorString", "hipDrvGetErrorString");

  Result (*device_count)(int*) = either("cuDeviceGetCount", "hipGetDeviceCount");
  Result (*device)(int*, int) = either("cuDeviceGet", "hipDeviceGet");
  Result (*device_name)(char*, int, int) = either("cuDeviceGetName", "hipDeviceGetName");
  Result (*device_memory)(size_t*, int) = either("cuDeviceTotalMem_v2", "hipDeviceTotalMem");
  Result (*device_attribute)(int*, int, int) = either("cuDeviceGetAttribute",
                                                      "hipDeviceGetAttribute");

  Result (*free_memory)(size_t*, size_t*) = either("cuMemGetInfo_v2", "hipMemGetInfo");
  Result (*allocate)(void**, size_t) = either("cuMemAlloc_v2", "hipMalloc");
  Result (*allocate_mapped)(void**, size_t, unsigned) = either("cuMemHostAlloc", "hipHostMalloc");
  Result (*allocate_managed)(void**, size_t, unsigned) = either("cuMemAllocManaged",
                                                                "hipMallocManaged");
  Result (*release_mapped)(void*) = either("cuMemFreeHost", "hipHostFree");
  Result (*release)(void*) = either("cuMemFree_v2", "hipFree");
  Result (*allocate_on)(void**, size_t, Handle) = either("cuMemAllocAsync", "hipMallocAsync");
  Result (*release_on)(void*, Handle) = either("cuMemFreeAsync", "hipFreeAsync");

  Result (*create_stream)(Handle*, unsigned) = either("cuStreamCreate", "hipStreamCreateWithFlags");
  Result (*destroy_stream)(Handle) = either("cuStreamDestroy_v2", "hipStreamDestroy");
  Result (*synchronize)(Handle) = either("cuStreamSynchronize", "hipStreamSynchronize");

  Result (*create_event)(Handle*, unsigned) = either("cuEventCreate", "hipEventCreateWithFlags");
  Result (*destroy_event)(Handle) = either("cuEventDestroy_v2", "hipEventDestroy");
  Result (*record_event)(Handle, Handle) = either("cuEventRecord", "hipEventRecord");
  Result (*wait_for_event)(Handle) = either("cuEventSynchronize", "hipEventSynchronize");
  Result (*milliseconds)(float*, Handle, Handle) = either("cuEventElapsedTime",
                                                          "hipEventElapsedTime");

  Result (*begin_capture)(Handle, int) = either("cuStreamBeginCapture_v2", "hipStreamBeginCapture");
  Result (*end_capture)(Handle, Handle*) = either("cuStreamEndCapture", "hipStreamEndCapture");
  Result (*exchange_capture_mode)(int*) = either("cuThreadExchangeStreamCaptureMode",
                                                 "hipThreadExchangeStreamCaptureMode");
  Result (*destroy_graph)(Handle) = either("cuGraphDestroy", "hipGraphDestroy");
  Result (*instantiate)(Handle*, Handle,
                        unsigned long long) = either("cuGraphInstantiateWithFlags",
                                                     "hipGraphInstantiateWithFlags");
  Result (*destroy_instance)(Handle) = either("cuGraphExecDestroy", "hipGraphExecDestroy");
  Result (*launch_graph)(Handle, Handle) = either("cuGraphLaunch", "hipGraphLaunch");

  Result (*load_module)(Handle*, const void*) = either("cuModuleLoadData", "hipModuleLoadData");
  Result (*function)(Handle*, Handle, const char*) = either("cuModuleGetFunction",
                                                            "hipModuleGetFunction");
  Result (*resident_blocks)(int*, Handle, int,
                            size_t) = either("cuOccupancyMaxActiveBlocksPerMultiprocessor",
                                             "hipModuleOccupancyMaxActiveBlocksPerMultiprocessor");
};

}  // namespace tw::gpu
