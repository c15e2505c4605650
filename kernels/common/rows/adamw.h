// A step of AdamW: see tw_adamw_args.
#pragma once

#include "common/rows/run.h"

namespace tw::rows {

struct AdamW {
  enum Slot {
    exp_avg,
    exp_avg_sq,
    gradient,
    parameter,
    master,
    step_offset,
    gradient_scale,
    learning_rate
  };
  static constexpr int kept = 5;

  template <class Row>
  static TW_INLINE void run(Row& row, const RowSettings& settings) {
    using Real = typename Row::Real;
    const AdamWFactors factors = factors_for(row, settings.adamw);
    const float step_size = factors.learning_rate * factors.mean_correction;
    const float scale = row.has(gradient_scale) ? row.number(gradient_scale) : 1;
    row.each([&](Columns at) TW_STEP {
      Real value = row.load(parameter, at);
      if (row.has(master)) {
        const Real exact = row.load(master, at);
        const Real allowed = absolute(value) * factors.rounding + factors.least_rounding;
        value = choose(absolute(exact - value) < allowed, exact, value);
      }
      const Real slope = row.load(gradient, at) * scale;
      Real mean = row.load(exp_avg, at);
      mean = mean + (slope - mean) * factors.mean_gain;
      const Real square =
          row.load(exp_avg_sq, at) * factors.beta2 + slope * factors.square_gain * slope;
      const Real root = root_fast(square) * factors.root_correction;
      value = value * factors.decay - mean * step_size * reciprocal_fast(root + settings.epsilon);
      row.store(exp_avg, at, mean);
      row.store(exp_avg_sq, at, square);
      row.store(parameter, at, value);
      if (row.has(master)) {
        row.store(master, at, value);
      }
    });
  }

  // The host has worked them out, but for what it left in memory.
  template <class Row>
  static TW_INLINE AdamWFactors factors_for(Row& row, AdamWFactors factors) {
    if (row.has(learning_rate)) {
      factors.learning_rate = row.number(learning_rate);
      factors.decay = 1 - factors.learning_rate * factors.weight_decay;
    }
    if (row.has(step_offset)) {
      const float step = factors.step + row.number(step_offset);
      factors.mean_correction = reciprocal_fast(one_minus_exp(step * factors.log_beta1));
      factors.root_correction = reciprocal_root_fast(one_minus_exp(step * factors.log_beta2));
    }
    return factors;
  }

  // For negative x. Near 0 the difference would cancel, and Taylor's series is within 5e-8.
  static TW_INLINE float one_minus_exp(float x) {
    float series = 1;
#pragma unroll
    for (int term = 6; term > 1; --term) {
      series = 1 + x * (1.0F / static_cast<float>(term)) * series;
    }
    return x > -0.25F ? -x * series : 1 - exp2_fast(x * log2_e);
  }

  template <class Real>
  static TW_INLINE Real absolute(const Real& x) {
    return choose(x < 0, -x, x);
  }
};

}  // namespace tw::rows
