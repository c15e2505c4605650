// The instances of the sampling kernels.
#pragma once

#include "gpu/kernel_source.h"

namespace tw::gpu {

KernelSource scan_logits_kernel(bool adds_noise);
KernelSource pick_token_kernel(bool filters);

}  // namespace tw::gpu
