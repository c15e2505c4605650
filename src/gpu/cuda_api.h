// The part of the CUDA driver API that we use, declared here so that building needs no toolkit.
// A test compares the constants and layouts with cuda.h where there is one.
#pragma once

#include <array>
#include <cstdint>

#include "gpu/driver_api.h"

namespace tw::gpu::cuda {

enum DeviceAttribute {
  processor_count = 16,
  l2_bytes = 38,
  major_version = 75,
  minor_version = 76,
  max_shared_bytes = 97,
};

constexpr int function_max_shared_bytes = 8;
constexpr int function_shared_percent = 9;
constexpr int function_allows_large_clusters = 14;
constexpr int tf32_elements = 11;  // f32, which TMA rounds as it loads
constexpr int swizzle_128_bytes = 3;
// Wider reads into L2 gain nothing, and cost a thin GEMM a quarter once it prefetches.
constexpr int no_promotion = 0;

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

struct Api : DriverApi {
  Result (*version)(int*) = library["cuDriverGetVersion"];

  Result (*retain_context)(Handle*, int) = library["cuDevicePrimaryCtxRetain"];
  Result (*current_context)(Handle*) = library["cuCtxGetCurrent"];
  Result (*push_context)(Handle) = library["cuCtxPushCurrent_v2"];
  Result (*pop_context)(Handle*) = library["cuCtxPopCurrent_v2"];

  Result (*copy)(void*, const void*, size_t, Handle) = library["cuMemcpyAsync"];
  Result (*set_function_attribute)(Handle, int, int) = library["cuFuncSetAttribute"];
  Result (*launch)(const LaunchConfig*, Handle, const void**, void**) = library["cuLaunchKernelEx"];
  Result (*resident_clusters)(int*, Handle,
                              const LaunchConfig*) = library["cuOccupancyMaxActiveClusters"];
  Result (*encode_tensor_map)(void* map, int type, uint32_t rank, void* data, const uint64_t* sizes,
                              const uint64_t* strides, const uint32_t* box, const uint32_t* steps,
                              int interleave, int swizzle, int promotion,
                              int fill) = library["cuTensorMapEncodeTiled"];
  Result (*encode_window_map)(void* map, int type, uint32_t rank, void* data, const uint64_t* sizes,
                              const uint64_t* strides, const int* lower, const int* upper,
                              uint32_t channels, uint32_t windows, const uint32_t* steps,
                              int interleave, int swizzle, int promotion,
                              int fill) = library["cuTensorMapEncodeIm2col"];
};

// Loads and initialises the driver on first use. Fails, naming the cause, if it has no GPU.
const Api& api();

}  // namespace tw::gpu::cuda
