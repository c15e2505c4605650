// Gated activations, forward and backward: see tw_gate_args. The variant is an Activation.
#pragma once

#include "common/rows/run.h"

namespace tw::rows {

template <class Real>
struct ValueAndSlope {
  Real value;
  Real slope;
};

// x * sigmoid(u), where u has the slope `du`.
template <class Real>
TW_INLINE ValueAndSlope<Real> times_sigmoid(const Real& x, const Real& u, const Real& du) {
  const Real gate = sigmoid(u);
  return {x * gate, gate + x * (gate * (1 - gate)) * du};
}

template <class Real>
TW_INLINE ValueAndSlope<Real> activate_with_slope(Activation activation, const Real& x) {
  switch (activation) {
    case Activation::relu:
      return {relu(x), choose(0 < x, Real{1}, Real{0})};
    case Activation::gelu: {
      const Real below = normal_below(x);
      return {x * below, below + x * 0.39894228F * exp2_fast(-0.5F * log2_e * x * x)};
    }
    case Activation::gelu_tanh:
      return times_sigmoid(x, x * (gelu_linear + gelu_cubic * x * x),
                           gelu_linear + 3 * gelu_cubic * x * x);
    case Activation::silu:
      return times_sigmoid(x, x, Real{1});
    case Activation::none:
      break;
  }
  return {x, 1};
}

struct Gate {
  enum Slot { gate, up, out };
  static constexpr int kept = 2;

  template <class Row>
  static TW_INLINE void run(Row& row, const RowSettings& /*settings*/) {
    row.each([&](Columns at) TW_STEP {
      const auto active = activate_with_slope(Activation{row.variant()}, row.load(gate, at));
      row.store(out, at, active.value * row.load(up, at));
    });
  }
};

struct GateBackward {
  enum Slot { gate, up, d_out, d_gate, d_up };
  static constexpr int kept = 3;

  template <class Row>
  static TW_INLINE void run(Row& row, const RowSettings& /*settings*/) {
    row.each([&](Columns at) TW_STEP {
      const auto active = activate_with_slope(Activation{row.variant()}, row.load(gate, at));
      const auto gradient = row.load(d_out, at);
      row.store(d_gate, at, gradient * row.load(up, at) * active.slope);
      row.store(d_up, at, gradient * active.value);
    });
  }
};

}  // namespace tw::rows
