// How a backward pass is cut into tasks.
#pragma once

#include "cpu/attention/sequences.h"

namespace tw::cpu {

struct BackwardPlan {
  const Kernels& kernels;
  const AttentionBackward& problem;
  const Attention& forward;
  Extent extent;
  StripGrid grid;
  int workers = 1;
  int parts = 1;  // that a key head's chunks are dealt into
  int chunk_strips = 1;

  [[nodiscard]] int64_t key_heads() const { return int64_t{forward.batch} * forward.key_heads; }
  [[nodiscard]] int chunk_rows() const { return chunk_strips * grid.rows(); }
};

// Fails if a sequence does not fit.
BackwardPlan plan_backward(const Kernels& kernels, const AttentionBackward& problem);

}  // namespace tw::cpu
