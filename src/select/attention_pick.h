// Chooses the kernel and the division of work for one pass of attention on a GPU.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/attention.h"
#include "common/attention_config.h"
#include "select/gpu_target.h"

namespace tw::select {

struct AttentionPlan {
  AttentionConfig config;
  int packed = 1;  // query heads that share a tile
  int slots = 0;   // in a sequence: heads, or sets of packed heads
  int64_t row_tiles = 0;
  int splits = 1;  // of the columns
  int band = 1;    // slots whose tasks run together
  int threads = 0;
  int shared_bytes = 0;

  // "hopper 128x128 splits=4"
  [[nodiscard]] std::string name() const;
};

// `kernel` is empty, a family, or the name that the pick within that family has.
AttentionPlan pick_attention(const Attention& problem, const GpuTarget& target,
                             std::string_view kernel);

// The pass for d_q, then the one or two for d_k and d_v. The first one's name stands for all.
std::vector<AttentionPlan> pick_attention_backward(const Attention& problem,
                                                   const GpuTarget& target,
                                                   std::string_view kernel);

// The size that a kernel pads a head to.
int padded_head_size(int size);

}  // namespace tw::select
