// Finds the kernels that calls would launch on a GPU, with none present.
//
// The calls go through the whole library to a stand-in for that GPU, so what is found cannot differ
// from what the GPU would ask of the kernel cache.
#pragma once

#include <functional>
#include <vector>

#include "gpu/kernel_source.h"
#include "select/gpu_target.h"
#include "tilewright/device.h"

namespace tw::tune {

struct LaunchedKernel {
  gpu::KernelSource source;
  int shared_bytes = 0;  // the most of any launch
};

// Each kernel once, in the order of their first use. The device's buffers are addresses with no
// memory behind them, and its copies and kernels do nothing.
std::vector<LaunchedKernel> record_kernels(const select::GpuTarget& target,
                                           const std::function<void(tw_device)>& calls);

}  // namespace tw::tune
