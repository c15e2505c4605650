// The micro-kernel of depthwise convolution, in which each lane keeps to a channel of its own.
#pragma once

#include "cpu/simd/elements.h"

HWY_BEFORE_NAMESPACE();
namespace tw::cpu::HWY_NAMESPACE {

template <int rows>
HWY_INLINE void multiply_lane_tile(const LaneRows& job, int64_t first_row, int64_t column) {
  const ConstWords a = job.a.from(first_row, column);
  const Words to = job.sums.from(first_row, column);
  std::array<std::array<Vec<float>, lane_vectors>, rows> sums;
  TW_UNROLL
  for (auto& row : sums) {
    row.fill(hn::Zero(Tag<float>()));
  }
  ConstWords b = job.b.from(0, column);
  for (const int64_t offset : job.offsets) {
    TW_UNROLL
    for (int64_t index = 0; index < lane_vectors; ++index) {
      const auto factor = load_words<float>(b.from(0, index * lanes).data);
      TW_UNROLL
      for (int row = 0; row < rows; ++row) {
        const auto term = load_words<float>(a.from(row, index * lanes).data + offset);
        sums[row][index] = hn::MulAdd(term, factor, sums[row][index]);
      }
    }
    b = b.from(1, 0);
  }
  const bool adds = job.adds;
  TW_UNROLL
  for (int row = 0; row < rows; ++row) {
    TW_UNROLL
    for (int64_t index = 0; index < lane_vectors; ++index) {
      std::byte* place = to.from(row, index * lanes).data;
      store_words(adds ? hn::Add(sums[row][index], load_words<float>(place)) : sums[row][index],
                  place);
    }
  }
}

inline void multiply_lanes(const LaneRows& job) {
  for (int64_t row = 0; row < job.rows; row += 4) {
    for (int64_t column = 0; column < job.words; column += int64_t{lane_vectors} * lanes) {
      switch (job.rows - row) {
        case 1:
          multiply_lane_tile<1>(job, row, column);
          break;
        case 2:
          multiply_lane_tile<2>(job, row, column);
          break;
        case 3:
          multiply_lane_tile<3>(job, row, column);
          break;
        default:
          multiply_lane_tile<4>(job, row, column);
      }
    }
  }
}

}  // namespace tw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
