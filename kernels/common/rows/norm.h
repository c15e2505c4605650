// RMSNorm and LayerNorm, forward and backward: see tw_norm_args. The variant is 1 for LayerNorm.
#pragma once

#include "common/rows/run.h"

namespace tw::rows {

// What the two directions share. `Op` numbers the operands.
template <class Op, class Row>
struct NormInput {
  using Real = typename Row::Real;

  Row& row;
  const RowSettings& settings;
  float count = static_cast<float>(row.columns());
  float mean = 0;

  // The variance then comes from a second pass, which does not cancel however large the mean is.
  TW_INLINE void find_mean() {
    if (row.variant() != 0) {
      mean = row.sum([&](Columns at) TW_STEP { return added(at); }) / count;
    }
  }

  [[nodiscard]] TW_INLINE float rstd(float sum_of_squares) const {
    return reciprocal_root_fast(sum_of_squares / count + settings.epsilon);
  }

  // The forward pass's statistics.
  TW_INLINE float find_rstd() {
    find_mean();
    return rstd(row.sum([&](Columns at) TW_STEP {
      const Real centred = added(at) - mean;
      return centred * centred;
    }));
  }

  [[nodiscard]] TW_INLINE Real normed(const Real& sum, float factor, Columns at) const {
    const Real y = plus(weighted((sum - mean) * factor, at), Op::bias, at);
    return plus(scaled(y, at), Op::shift, at);
  }

  [[nodiscard]] TW_INLINE Real added(Columns at) const {
    const Real x = row.load(Op::x, at);
    return row.has(Op::residual) ? x + row.load(Op::residual, at) : x;
  }

  [[nodiscard]] TW_INLINE Real weighted(const Real& value, Columns at) const {
    return row.has(Op::weight) ? value * (row.load(Op::weight, at) + settings.weight_offset)
                               : value;
  }

  [[nodiscard]] TW_INLINE Real scaled(const Real& value, Columns at) const {
    return row.has(Op::scale) ? value * (1 + row.load(Op::scale, at)) : value;
  }

  [[nodiscard]] TW_INLINE Real plus(const Real& value, int slot, Columns at) const {
    return row.has(slot) ? value + row.load(slot, at) : value;
  }
};

struct Norm {
  enum Slot { x, residual, weight, bias, scale, shift, out, sum, mean, rstd };
  static constexpr int kept = 3;

  template <class Row>
  static TW_INLINE void run(Row& row, const RowSettings& settings) {
    using Real = typename Row::Real;
    NormInput<Norm, Row> input = {row, settings};
    const float factor = input.find_rstd();
    row.each([&](Columns at) TW_STEP {
      const Real added = input.added(at);
      row.store(out, at, input.normed(added, factor, at));
      if (row.has(sum)) {
        row.store(sum, at, added);
      }
    });
    row.set(mean, input.mean);
    row.set(rstd, factor);
  }
};

// Finds the row's statistics again, from the registers or the cache that it must fill anyway.
struct NormBackward {
  enum Slot { x, residual, d_out, d_sum, weight, bias, scale, rstd, d_x };
  enum Sum { d_weight, d_bias, d_scale, d_shift };
  static constexpr int kept = 4;

  template <class Row>
  static TW_INLINE void run(Row& row, const RowSettings& settings) {
    using Real = typename Row::Real;
    NormInput<NormBackward, Row> input = {row, settings};
    input.find_mean();
    const auto sums = row.sum([&](Columns at) TW_STEP {
      const Real centred = input.added(at) - input.mean;
      const Real d_normal = input.weighted(input.scaled(row.load(d_out, at), at), at);
      return several(centred * centred, d_normal * centred, d_normal);
    });
    const float factor = row.has(rstd) ? row.number(rstd) : input.rstd(sums.parts[0]);
    const float along_row = sums.parts[1] * factor / input.count;
    const float along_ones = row.variant() != 0 ? sums.parts[2] / input.count : 0;
    row.each([&](Columns at) TW_STEP {
      const Real normal = (input.added(at) - input.mean) * factor;
      const Real gradient = row.load(d_out, at);
      const Real d_y = input.scaled(gradient, at);
      row.add_to(d_weight, at, d_y * normal);
      row.add_to(d_bias, at, d_y);
      row.add_to(d_shift, at, gradient);
      if (row.has(scale)) {
        row.add_to(d_scale, at, gradient * input.plus(input.weighted(normal, at), bias, at));
      }
      const Real d_added = (input.weighted(d_y, at) - along_ones - normal * along_row) * factor;
      row.store(d_x, at, input.plus(d_added, d_sum, at));
    });
  }
};

}  // namespace tw::rows
