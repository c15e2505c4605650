#include "gpu/cuda_api.h"

#include <gtest/gtest.h>

#include "common/gemm_arguments.h"

#if __has_include(<cuda.h>)
#include <cuda.h>
#endif

namespace tw::gpu::cuda {
namespace {

TEST(CudaApi, AgreesWithTheToolkitsHeader) {
#if CUDA_VERSION >= 12000
  const std::vector<std::pair<int64_t, int64_t>> pairs = {
      {out_of_memory, CUDA_ERROR_OUT_OF_MEMORY},
      {not_initialized, CUDA_ERROR_NOT_INITIALIZED},
      {processor_count, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT},
      {l2_bytes, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE},
      {major_version, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR},
      {minor_version, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR},
      {max_shared_bytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN},
      {function_max_shared_bytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES},
      {function_shared_percent, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT},
      {function_allows_large_clusters, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED},
      {stream_non_blocking, CU_STREAM_NON_BLOCKING},
      {host_memory_mapped, CU_MEMHOSTALLOC_DEVICEMAP},
      {capture_relaxed, CU_STREAM_CAPTURE_MODE_RELAXED},
      {tf32_elements, CU_TENSOR_MAP_DATA_TYPE_TFLOAT32},
      {swizzle_128_bytes, CU_TENSOR_MAP_SWIZZLE_128B},
      {no_promotion, CU_TENSOR_MAP_L2_PROMOTION_NONE},
      {0, CU_TENSOR_MAP_DATA_TYPE_UINT8},
      {1, CU_TENSOR_MAP_DATA_TYPE_UINT16},
      {2, CU_TENSOR_MAP_DATA_TYPE_UINT32},
      {cluster_dimension, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION},
      {programmatic_serialization, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION},
      {sizeof(LaunchAttribute), sizeof(CUlaunchAttribute)},
      {offsetof(LaunchAttribute, value), offsetof(CUlaunchAttribute, value)},
      {sizeof(LaunchConfig), sizeof(CUlaunchConfig)},
      {offsetof(LaunchConfig, stream), offsetof(CUlaunchConfig, hStream)},
      {offsetof(LaunchConfig, attribute_count), offsetof(CUlaunchConfig, numAttrs)},
      {sizeof(TensorMap), sizeof(CUtensorMap)},
  };
  for (size_t index = 0; index < pairs.size(); ++index) {
    EXPECT_EQ(pairs[index].first, pairs[index].second) << "pair " << index;
  }
#else
  GTEST_SKIP() << "needs cuda.h, from a CUDA toolkit of version 12 or later";
#endif
}

}  // namespace
}  // namespace tw::gpu::cuda
