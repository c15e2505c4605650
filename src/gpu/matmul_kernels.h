// The kernel instances that a matmul plan needs.
#pragma once

#include "gpu/kernel_source.h"
#include "select/gemm_shape.h"

namespace tw::gpu {

KernelSource gemm_kernel(const select::GemmPlan& plan, DType dtype);

// `dtype` is the operands' type.
KernelSource add_slices_kernel(DType dtype, DType out_dtype);

}  // namespace tw::gpu
