// An ordinary HIP program, which prints what it finds. With an argument, an assert in it fails.
#include <hip/hip_runtime.h>

#include <cassert>
#include <cstdio>
#include <vector>

#define CHECK(call)                                  \
  if (const hipError_t status = (call)) {            \
    printf("%s: %s\n", #call, hipGetErrorName(status)); \
    return 1;                                        \
  }

__device__ int scale = 3;

__global__ void fill(int* data) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  data[index] += scale * index;
}

__global__ void speak(int limit) {
  if (threadIdx.x == 70) {
    printf("thread %d says %s %.3f\n", threadIdx.x, "hello", sin(1e22 * limit / 100));
  }
  assert(threadIdx.x < limit);
}

__global__ void wait_for(volatile int* flag) {
  while (*flag == 0) {
  }
  *flag = 2;
}

__global__ void release(volatile int* flag) {
  *flag = 1;
}

int main(int argc, char**) {
  int count = 0;
  CHECK(hipGetDeviceCount(&count));
  for (int device = 0; device < count; ++device) {
    hipDeviceProp_t properties;
    CHECK(hipSetDevice(device));
    CHECK(hipGetDeviceProperties(&properties, device));
    int* data = nullptr;
    const bool fits = hipMalloc(&data, size_t{2} << 30) == hipSuccess;
    std::vector<int> host(1024);
    CHECK(hipMalloc(&data, 4096));
    CHECK(hipMemset(data, 0, 4096));
    CHECK(hipMemcpyToSymbol(HIP_SYMBOL(scale), &device, sizeof(int)));
    fill<<<4, 256>>>(data);
    CHECK(hipMemcpy(host.data(), data, 4096, hipMemcpyDeviceToHost));
    printf("%s with %d units, 2 GiB %s: %d\n", properties.gcnArchName, properties.multiProcessorCount,
           fits ? "fit" : "do not fit", host.back());
  }

  // The first stream can end only if the second runs beside it.
  int* flag = nullptr;
  hipStream_t streams[2];
  CHECK(hipHostMalloc(&flag, sizeof(int)));
  *flag = 0;
  CHECK(hipStreamCreate(&streams[0]));
  CHECK(hipStreamCreate(&streams[1]));
  wait_for<<<1, 1, 0, streams[0]>>>(flag);
  release<<<1, 1, 0, streams[1]>>>(flag);
  CHECK(hipDeviceSynchronize());
  printf("flag %d\n", *flag);

  speak<<<1, 100>>>(argc == 1 ? 100 : 99);
  CHECK(hipDeviceSynchronize());
  return 7;
}
