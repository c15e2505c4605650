// The kernel instances that a matmul plan needs.
#pragma once

#include "gpu/kernel_source.h"
#include "select/gemm_shape.h"

namespace tw::gpu {

KernelSource gemm_kernel(const select::GemmPlan& plan);

KernelSource add_slices_kernel(const select::GemmShape& shape);

// With `splits`, the result is f32 in three parts of the type `to`.
KernelSource decode_kernel(DType from, DType to, bool splits);

KernelSource schedule_groups_kernel();

}  // namespace tw::gpu
