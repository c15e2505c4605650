// The part of the CUDA driver API that we use, declared here so that building needs no toolkit.
// A test compares the constants and layouts with cuda.h where there is one.
#pragma once

#include <array>
#include <cstdint>

#include "gpu/shared_library.h"

namespace tw::gpu::cuda {

using Result = int;
using Handle = void*;  // a context, stream, event, module, function or graph

enum ErrorCode { out_of_memory = 2, not_initialized = 3 };

enum DeviceAttribute {
  processor_count = 16,
  l2_bytes = 38,
  major_version = 75,
  minor_version = 76,
  max_shared_bytes = 97,
};

constexpr int function_max_shared_bytes = 8;
constexpr unsigned stream_non_blocking = 1;
constexpr int capture_relaxed = 2;
constexpr int swizzle_128_bytes = 3;
constexpr int promote_to_256_bytes = 3;

enum LaunchAttributeId { cluster_dimension = 4, programmatic_serialization = 6 };

struct LaunchAttribute {
  LaunchAttributeId id;
  alignas(8) std::array<int, 16> value;
};

struct LaunchConfig {
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
  unsigned shared_bytes;
  Handle stream;
  const LaunchAttribute* attributes;
  unsigned attribute_count;
};

// Device pointers are passed as void*, which has CUdeviceptr's size and calling convention.
struct Api {
  SharedLibrary library;

  Result (*init)(unsigned) = library["cuInit"];
  Result (*version)(int*) = library["cuDriverGetVersion"];
  Result (*error_text)(Result, const char**) = library["cuGetErrorString"];

  Result (*device_count)(int*) = library["cuDeviceGetCount"];
  Result (*device)(int*, int) = library["cuDeviceGet"];
  Result (*device_name)(char*, int, int) = library["cuDeviceGetName"];
  Result (*device_memory)(size_t*, int) = library["cuDeviceTotalMem_v2"];
  Result (*device_attribute)(int*, DeviceAttribute, int) = library["cuDeviceGetAttribute"];

  Result (*retain_context)(Handle*, int) = library["cuDevicePrimaryCtxRetain"];
  Result (*current_context)(Handle*) = library["cuCtxGetCurrent"];
  Result (*push_context)(Handle) = library["cuCtxPushCurrent_v2"];
  Result (*pop_context)(Handle*) = library["cuCtxPopCurrent_v2"];

  Result (*allocate)(void**, size_t) = library["cuMemAlloc_v2"];
  Result (*release)(void*) = library["cuMemFree_v2"];
  Result (*allocate_on)(void**, size_t, Handle) = library["cuMemAllocAsync"];
  Result (*release_on)(void*, Handle) = library["cuMemFreeAsync"];
  Result (*copy)(void*, const void*, size_t, Handle) = library["cuMemcpyAsync"];

  Result (*create_stream)(Handle*, unsigned) = library["cuStreamCreate"];
  Result (*destroy_stream)(Handle) = library["cuStreamDestroy_v2"];
  Result (*synchronize)(Handle) = library["cuStreamSynchronize"];

  Result (*create_event)(Handle*, unsigned) = library["cuEventCreate"];
  Result (*destroy_event)(Handle) = library["cuEventDestroy_v2"];
  Result (*record_event)(Handle, Handle) = library["cuEventRecord"];
  Result (*milliseconds)(float*, Handle, Handle) = library["cuEventElapsedTime"];

  Result (*begin_capture)(Handle, int) = library["cuStreamBeginCapture_v2"];
  Result (*end_capture)(Handle, Handle*) = library["cuStreamEndCapture"];
  Result (*exchange_capture_mode)(int*) = library["cuThreadExchangeStreamCaptureMode"];
  Result (*destroy_graph)(Handle) = library["cuGraphDestroy"];
  Result (*instantiate)(Handle*, Handle,
                        unsigned long long) = library["cuGraphInstantiateWithFlags"];
  Result (*destroy_instance)(Handle) = library["cuGraphExecDestroy"];
  Result (*launch_graph)(Handle, Handle) = library["cuGraphLaunch"];

  Result (*load_module)(Handle*, const void*) = library["cuModuleLoadData"];
  Result (*function)(Handle*, Handle, const char*) = library["cuModuleGetFunction"];
  Result (*set_function_attribute)(Handle, int, int) = library["cuFuncSetAttribute"];
  Result (*launch)(const LaunchConfig*, Handle, const void**, void**) = library["cuLaunchKernelEx"];
  Result (*resident_clusters)(int*, Handle,
                              const LaunchConfig*) = library["cuOccupancyMaxActiveClusters"];
  Result (*encode_tensor_map)(void* map, int type, uint32_t rank, void* data, const uint64_t* sizes,
                              const uint64_t* strides, const uint32_t* box, const uint32_t* steps,
                              int interleave, int swizzle, int promotion,
                              int fill) = library["cuTensorMapEncodeTiled"];
};

// Loads and initialises the driver on first use. Fails, naming the cause, if it has no GPU.
const Api& api();

// Fails unless `result` is success. `action` completes "CUDA could not ...".
void check(Result result, const char* action);

}  // namespace tw::gpu::cuda
