// How a matmul operand's stored elements become its values: unpacked, spread out and scaled.
//
// Both operands are seen as lines along K: A as [M, K] and B as [N, K].
#pragma once

#include "common/matrix_run.h"

namespace tw {

// Element (line, k) has the scale values[line >> line_shift, k >> depth_shift].
struct BlockScales {
  static constexpr int whole_axis = 31;  // a shift that leaves nothing of any index

  Matrix values;  // data is null if there are none
  int line_shift = whole_axis;
  int depth_shift = whole_axis;
};

struct Coding {
  BlockScales scales;
  Matrix zeros;              // if not null: shaped as the scales, and taken off before them
  Matrix positions;          // if not null: the operand stores two of every four elements
  bool is_indirect = false;  // the operand's data is a list of addresses: see listed_member
  bool is_all_ones = false;  // the operand has no data

  // Whether there is more to find out than the scales.
  [[nodiscard]] TW_INLINE bool is_involved() const {
    return zeros.data != nullptr || positions.data != nullptr || is_indirect || is_all_ones;
  }
  [[nodiscard]] TW_INLINE bool is_plain() const {
    return scales.values.data == nullptr && !is_involved();
  }
};

// Neighbours along K that are decoded together. They share a scale, and a byte of positions.
constexpr int coded_run = 8;

TW_INLINE constexpr bool holds_pair(DType dtype) {
  return dtype >= DType::e2m1_x2 && dtype <= DType::u4_x2;
}

TW_INLINE float half_byte_value(DType dtype, int bits) {
  if (dtype == DType::e2m1_x2) {
    return small_float_format(DType::e2m1).decode(bits);
  }
  return static_cast<float>(dtype == DType::i4_x2 ? (bits ^ 8) - 8 : bits);
}

// The stored elements of a run that takes half as many of them as it has values.
TW_INLINE MatrixRun halved(const MatrixRun& run) {
  return {run.outer, run.inner, run.row, run.column / 2, 0, 1, run.count / 2};
}

template <class Real>
TW_INLINE void unpack_pairs(const Matrix& stored, const MatrixRun& run, Real (&values)[coded_run]) {
  uint8_t pairs[coded_run / 2];
  halved(run).load_elements(stored, pairs);
#pragma unroll
  for (int index = 0; index < coded_run; ++index) {
    values[index] = half_byte_value(stored.dtype, pairs[index / 2] >> index % 2 * 4 & 15);
  }
}

template <class Real>
TW_INLINE void spread_sparse(const Matrix& stored, const Matrix& positions, const MatrixRun& run,
                             Real (&values)[coded_run]) {
  Real kept[coded_run / 2];
  halved(run).load(stored, kept);
  const int places = static_cast<const uint8_t*>(
      positions.data)[positions.offset(run.outer, run.inner, run.row, run.column / coded_run)];
#pragma unroll
  for (int index = 0; index < coded_run; ++index) {
    const int first = index / 4 * 2;
    const auto is_here = [&](int which) { return (places >> 2 * which & 3) == index % 4; };
    values[index] = is_here(first + 1) ? kept[first + 1] : (is_here(first) ? kept[first] : 0);
  }
}

template <class Real>
TW_INLINE void apply_scale(const Coding& coding, const MatrixRun& run, Real (&values)[coded_run]) {
  const BlockScales& scales = coding.scales;
  const MatrixRun block = {
      run.outer, run.inner, run.row >> scales.line_shift, run.column >> scales.depth_shift, 0,
      0,         1};
  Real scale[1];
  Real zero[1] = {};
  block.load(scales.values, scale);
  if (coding.zeros.data != nullptr) {
    block.load(coding.zeros, zero);
  }
#pragma unroll
  for (Real& value : values) {
    value = (value - zero[0]) * scale[0];
  }
}

// The values of a run along K, which starts at a multiple of coded_run. Zeros follow them.
template <class Real>
TW_INLINE void decode(const Matrix& operand, const Coding& coding, const MatrixRun& run,
                      Real (&values)[coded_run]) {
  const Matrix stored = coding.is_indirect ? listed_member(operand, run.inner) : operand;
  if (coding.is_all_ones) {
    for_at_least<coded_run>(run.count, [&](int index) { values[index] = 1; });
  } else if (holds_pair(operand.dtype)) {
    unpack_pairs(stored, run, values);
  } else if (coding.positions.data != nullptr) {
    spread_sparse(stored, coding.positions, run, values);
  } else {
    run.load(stored, values);
  }
  if (coding.scales.values.data != nullptr) {
    apply_scale(coding, run, values);
  }
#pragma unroll
  for (int index = 0; index < coded_run; ++index) {
    values[index] = index < run.count ? values[index] : 0;
  }
}

}  // namespace tw
