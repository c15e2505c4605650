// An ordinary HIP program, which prints what it finds. With an argument, an assert in it fails.
#include <hip/hip_runtime.h>

#include <cassert>
#include <cstdio>
#include <numeric>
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

// What cooperative_groups::this_grid().sync() calls.
extern "C" __device__ void __ockl_grid_sync();

__global__ void rotate(int* data) {
  for (int round = 0; round < 3; ++round) {
    const int next = data[(blockIdx.x + 1) % gridDim.x];
    __ockl_grid_sync();
    data[blockIdx.x] = next;
    __ockl_grid_sync();
  }
}

// One block, mapped at two addresses.
int map_twice() {
  constexpr size_t size = 1 << 21;
  const hipMemAllocationProp where = {.type = hipMemAllocationTypePinned,
                                      .location = {hipMemLocationTypeDevice, 0}};
  const hipMemAccessDesc access = {where.location, hipMemAccessFlagsProtReadWrite};
  hipMemGenericAllocationHandle_t block;
  void* addresses[2];
  CHECK(hipSetDevice(0));
  CHECK(hipMemCreate(&block, size, &where, 0));
  for (void*& address : addresses) {
    CHECK(hipMemAddressReserve(&address, size, 0, nullptr, 0));
    CHECK(hipMemMap(address, size, 0, block, 0));
    CHECK(hipMemSetAccess(address, size, &access, 1));
  }
  int value = 0;
  release<<<1, 1>>>(static_cast<int*>(addresses[0]));
  CHECK(hipMemcpy(&value, addresses[1], sizeof(value), hipMemcpyDeviceToHost));
  printf("mapped %d\n", value);
  return 0;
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

  int* managed = nullptr;
  CHECK(hipMallocManaged(&managed, 6 * sizeof(int)));
  std::iota(managed, managed + 6, 0);
  void* arguments[] = {&managed};
  CHECK(hipLaunchCooperativeKernel(rotate, 6, 128, arguments, 0, nullptr));
  CHECK(hipDeviceSynchronize());
  printf("rotated %d %d\n", managed[0], managed[5]);
  map_twice();

  speak<<<1, 100>>>(argc == 1 ? 100 : 99);
  CHECK(hipDeviceSynchronize());
  return 7;
}
