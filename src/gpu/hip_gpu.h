// AMD GPUs, through the HIP runtime of ROCm 6 or 7.
#pragma once

#include <memory>

#include "gpu/gpu.h"

namespace tw::gpu::hip {

int device_count();

std::unique_ptr<Gpu> open_gpu(int index);

}  // namespace tw::gpu::hip
