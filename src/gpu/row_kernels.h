// The instances of the row ops' kernels.
#pragma once

#include <span>

#include "common/rows/launch.h"
#include "gpu/kernel_source.h"

namespace tw::gpu {

KernelSource row_kernel(RowOp op, std::span<const RowConfig> configs);
KernelSource row_list_kernel(RowOp op, const RowConfig& config, int capacity);
KernelSource add_strips_kernel();

}  // namespace tw::gpu
