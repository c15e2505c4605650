// The quantisers, after an activation, a gate or a norm: see tw_quantize_rows_args.
//
// Besides a Row they use its Narrower, which each back end provides too:
//
//   type(slot), form()
//   remember(at, value), recall(at, step, was_remembered)   a GPU keeps the value too
//   store(slot, at, value)                  rounds to 8 bits or fewer
//   store_scale(slot, at, scale)            of the group, or else the row, that `at` lies in
//   raise_to(slot, value)                   atomically, for a number that all rows share
//   each_group(source, factor, finish)      finish(at, source(at) * factor(at, its group's peak))
#pragma once

#include "common/rows/gate.h"
#include "common/rows/narrow.h"
#include "common/rows/norm.h"

namespace tw::rows {

// NaN counts as infinite, so that a maximum cannot lose it.
template <class Real>
TW_INLINE Real size_of(const Real& value) {
  const Real size = part_by_part([](auto x) TW_STEP { return magnitude(x); }, value);
  const Real infinite = bit_cast<float>(exponent_mask);
  return choose(size < infinite, size, infinite);
}

// Turns a peak into a scale, and that into what the elements are multiplied by.
struct ScaleRule {
  static constexpr float least_normal = 0x1p-126F;

  const Quantizing& how;
  QuantizerForm form;
  DType dtype = DType::f32;
  bool has_tensor_scale = false;
  float tensor_scale = 1;
  float inverse = 1;  // of the tensor's scale
  float inverse_limit = 1 / how.limit;

  TW_INLINE void take_tensor_scale(float given) {
    has_tensor_scale = true;
    tensor_scale = form.is_inverse ? 1 / given : given;
    inverse = form.is_inverse ? given : 1 / given;
  }

  [[nodiscard]] TW_INLINE float scale(float peak) const {
    const float covered = larger(peak, how.least_peak);
    float scale = larger(unrounded(covered), dtype == DType::e4m3 ? 0x1p-9F : least_normal);
    if (form.rounding != ScaleRounding::nearest) {
      scale = power_below(bit_cast<float>(bit_cast<uint32_t>(scale) + 0x7fffff));
    }
    if (dtype == DType::e4m3) {
      scale = ElementRounder(DType::e4m3).nearest(scale);
    }
    return bit_cast<uint32_t>(covered) < exponent_mask ? scale : bit_cast<float>(0x7fc00000U);
  }

  // It stays finite, so that zeros stay zeros.
  [[nodiscard]] TW_INLINE float factor(float scale) const {
    return 1 / larger(scale * tensor_scale, least_normal);
  }

 private:
  static TW_INLINE float power_below(float value) {
    return bit_cast<float>(bit_cast<uint32_t>(value) & exponent_mask);
  }

  [[nodiscard]] TW_INLINE float unrounded(float peak) const {
    if (form.rounding == ScaleRounding::ocp) {
      return inverse * (power_below(peak) / power_below(how.limit));
    }
    return has_tensor_scale ? inverse * (peak * inverse_limit) : peak / how.limit;
  }
};

// source(at) gives the values, and also(at) is called once, in the last pass. With no `out`, this
// is the pass that finds the tensor's scale.
template <class Op, class Row, class Source, class Also>
TW_INLINE void quantize(Row& row, const Quantizing& how, Source source, Also also) {
  using Real = typename Row::Real;
  typename Row::Narrower narrower(row);
  ScaleRule rule = {how, narrower.form(), narrower.type(Op::scales)};
  if (row.has(Op::tensor_scale) && row.has(Op::out)) {
    rule.take_tensor_scale(row.number(Op::tensor_scale));
  }
  const auto factor_for = [&](Columns at, float peak) TW_STEP {
    const float scale = rule.scale(peak);
    narrower.store_scale(Op::scales, at, scale);
    return rule.factor(scale);
  };
  const auto finish = [&](Columns at, Real value) TW_STEP {
    if (rule.form.clamps) {
      value = choose(value < how.lowest, Real{how.lowest}, value);
      value = choose(how.limit < value, Real{how.limit}, value);
    }
    narrower.store(Op::out, at, value);
  };
  const auto last_source = [&](Columns at) TW_STEP {
    const Real value = source(at);
    also(at);
    return value;
  };
  if (rule.form.group > 0) {
    return narrower.each_group(last_source, factor_for, finish);
  }
  float factor = rule.factor(1);
  const bool needs_peak = row.has(Op::scales) || !row.has(Op::out);
  if (needs_peak) {
    const float peak =
        row.largest([&](Columns at) TW_STEP { return size_of(narrower.remember(at, source(at))); });
    if (!row.has(Op::out)) {
      return narrower.raise_to(Op::tensor_scale, rule.scale(peak));
    }
    factor = factor_for(Columns{0, 1}, peak);
  }
  row.each([&](Columns at) TW_STEP {
    finish(at, narrower.recall(at, source, needs_peak) * factor);
    also(at);
  });
}

// The variant is an Activation. `row_number` has no data: its offset counts a matrix's rows.
struct Quantize {
  enum Slot {
    x = 0,
    up = 1,
    row_counts = 2,
    row_number = 3,
    out = 6,
    scales = 8,
    tensor_scale = 9
  };
  static constexpr int kept = 2;

  template <class Row>
  static TW_INLINE bool is_wanted(const Row& row) {
    return !row.has(row_counts) || row.offset(row_number) < row.integer(row_counts);
  }

  template <class Row>
  static TW_INLINE void run(Row& row, const RowSettings& settings) {
    const auto source = [&](Columns at) TW_STEP {
      const auto active = activate_with_slope(Activation{row.variant()}, row.load(x, at)).value;
      return row.has(up) ? active * row.load(up, at) : active;
    };
    quantize<Quantize>(row, settings.quantizing, source, [](Columns /*at*/) {});
  }
};

// The variant and the first slots are Norm's. The quantiser's own are numbered as in Quantize.
struct NormQuantize {
  enum Slot { x, residual, weight, bias, scale, shift, out, sum, scales, tensor_scale };
  static constexpr int kept = 2;

  template <class Row>
  static TW_INLINE void run(Row& row, const RowSettings& settings) {
    NormInput<NormQuantize, Row> input = {row, settings};
    const float factor = input.find_rstd();
    const auto source = [&](Columns at)
                            TW_STEP { return input.normed(input.added(at), factor, at); };
    quantize<NormQuantize>(row, settings.quantizing, source, [&](Columns at) TW_STEP {
      if (row.has(sum)) {
        row.store(sum, at, input.added(at));
      }
    });
  }
};

}  // namespace tw::rows
