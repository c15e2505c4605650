// How a forward pass is cut into tasks.
#pragma once

#include "cpu/attention/sequences.h"

namespace tw::cpu {

struct ForwardPlan {
  const Kernels& kernels;
  const Attention& problem;
  Extent extent;
  StripGrid grid;
  int workers = 1;
  int chunk_strips = 1;
  int64_t chunks = 0;  // for each set of joined heads
  int splits = 1;      // of a chunk's keys
  bool is_streamed = false;
  int joined_heads = 1;  // key heads in a chunk, which then has one strip of each

  [[nodiscard]] int64_t head_sets() const {
    return int64_t{problem.batch} * problem.key_heads / joined_heads;
  }
  [[nodiscard]] int chunk_rows() const { return joined_heads * chunk_strips * grid.rows(); }
};

// Fails if a sequence does not fit.
ForwardPlan plan_forward(const Kernels& kernels, const Attention& problem, bool may_stream);

}  // namespace tw::cpu
