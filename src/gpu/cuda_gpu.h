// NVIDIA GPUs, through the CUDA driver.
#pragma once

#include <memory>

#include "gpu/gpu.h"

namespace tw::gpu::cuda {

int device_count();

// Works in the device's primary context, the one that the CUDA runtime and PyTorch use.
std::unique_ptr<Gpu> open_gpu(int index);

}  // namespace tw::gpu::cuda
