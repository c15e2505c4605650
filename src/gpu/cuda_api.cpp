#include "gpu/cuda_api.h"

namespace tw::gpu::cuda {

const Api& api() {
  static const Api driver = {DriverApi::open(TW_CUDA, {"libcuda.so.1"})};
  return driver;
}

}  // namespace tw::gpu::cuda
