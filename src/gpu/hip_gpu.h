// AMD GPUs, through the HIP runtime of ROCm 6 or 7.
#pragma once

#include <memory>

#include "gpu/gpu.h"

namespace tw::gpu::hip {

// For hipRTC and clang alike. Every ROCm 6 and 7 loads code objects of version 5.
// What the cache calls code objects for a target such as "gfx942" or "gfx942:xnack+".
std::string code_object_kind(std::string target);

int device_count();

std::unique_ptr<Gpu> open_gpu(int index);

}  // namespace tw::gpu::hip
