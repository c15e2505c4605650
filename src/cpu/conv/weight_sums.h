// How a weight gradient is shared out, added up and written.
//
// A task sums one piece of the weights over one part of the blocks of places. Parts are added in
// order, and their number follows from the problem alone, so the bits are the same for any number
// of threads.
#pragma once

#include <functional>

#include "cpu/conv/patch.h"

namespace tw::cpu {

// Some filters and channels of a group, with all their taps.
struct WeightPiece {
  int64_t group;
  Range filters;
  Range channels;
  Words sums;  // f32 [filter][tap][channel], with WeightSums::pitch for each tap
};

struct WeightSums {
  int64_t filters;  // in a piece
  int64_t channels;
  int64_t pitch;
  int64_t row_words;  // of sums, for each filter
  int64_t blocks;
  int64_t worker_bytes;
  int workers;

  // Adds to a piece's sums those of some blocks, given a worker's memory.
  using Add = std::function<void(const WeightPiece& piece, Range blocks, std::byte* memory)>;

  void run(const Conv& problem, const Add& add) const;
};

}  // namespace tw::cpu
