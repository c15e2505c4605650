// A step of AdamW: see tw_adamw_args.
#pragma once

#include "common/rows/run.h"

namespace tw::rows {

struct AdamW {
  enum Slot { exp_avg, exp_avg_sq, gradient, parameter, master, gradient_scale };
  static constexpr int kept = 5;

  template <class Row>
  static TW_INLINE void run(Row& row, const RowSettings& settings) {
    using Real = typename Row::Real;
    const AdamWFactors& factors = settings.adamw;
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
      value = value * factors.decay -
              mean * factors.step_size * reciprocal_fast(root + settings.epsilon);
      row.store(exp_avg, at, mean);
      row.store(exp_avg_sq, at, square);
      row.store(parameter, at, value);
      if (row.has(master)) {
        row.store(master, at, value);
      }
    });
  }

  template <class Real>
  static TW_INLINE Real absolute(const Real& x) {
    return choose(x < 0, -x, x);
  }
};

}  // namespace tw::rows
