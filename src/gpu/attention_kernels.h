// The kernel instances that attention needs.
#pragma once

#include "common/attention_config.h"
#include "gpu/kernel_source.h"

namespace tw::gpu {

KernelSource attention_kernel(const AttentionConfig& config, DType dtype, DType out_dtype);
KernelSource append_kernel(DType dtype);
KernelSource statistics_kernel(DType dtype);
KernelSource key_means_kernel(DType dtype);
KernelSource quantize_kernel(DType dtype, int padded_value_size);

// `warps` share each query.
KernelSource merge_kernel(DType out, DType a, DType b, int padded_value_size, int warps);

}  // namespace tw::gpu
