// The first of sampling's two kernels: a warp for each segment of the logits finds its best token.
#pragma once

#include "portable/sample/share.h"

namespace tw::portable {

// Without noise, the score is the logit.
template <bool adds_noise>
struct ScanLogits {
  using Arguments = SampleArguments;
  static constexpr int threads = Arguments::scan_threads;

  static TW_INLINE void run(const Arguments& arguments) {
    const Sample& problem = arguments.problem;
    constexpr int warps = threads / lane_count;
    const uint32_t row_blocks = divide_up(arguments.segments, warps);
    const int row = block_index() / row_blocks;
    const int segment = block_index() % row_blocks * warps + warp_index();
    warm(arguments);
    wait_for_earlier_kernels();
    allow_next_kernel();
    if (segment >= arguments.segments) {
      return;
    }
    const GumbelNoise noise(problem.seed, row, adds_noise ? problem.position(row) : 0);
    Candidate best;
    visit_segment(problem, row, segment, -largest_float, [&](float logit, int token) {
      const float bonus = adds_noise ? problem.temperature * GumbelNoise::of(noise.bits(token)) : 0;
      best.offer({logit + bonus, token});
    });
    best = best_in_warp(best);
    if (lane_index() == 0) {
      arguments.best[int64_t{row} * arguments.segments + segment] = best;
    }
  }
};

}  // namespace tw::portable
