// The instances of the kernels that make up a linear layer.
#pragma once

#include <compare>

#include "common/linear_config.h"
#include "core/weight_type.h"
#include "gpu/kernel_source.h"

namespace tw::gpu {

// How a kernel reads x. With a chunk of 0 it takes prepared rows.
struct InputKind {
  DType dtype = DType::f16;
  int chunk = 0;
  Norm norm = Norm::none;
  bool has_weight = false;
  bool has_bias = false;

  auto operator<=>(const InputKind&) const = default;
};

KernelSource pack_weights_kernel(const WeightType& type);
KernelSource gather_kernel(const WeightType& type);
KernelSource block_linear_kernel(const WeightType& type, DType in, DType out);
KernelSource prepare_kernel(const InputKind& input, int k, DType to);
KernelSource finish_kernel(const OutputFormat& output);

// The streaming or the tiled loop.
KernelSource linear_kernel(const WeightType& type, const LinearConfig& config,
                           const InputKind& input, int k, const OutputFormat& output);

}  // namespace tw::gpu
