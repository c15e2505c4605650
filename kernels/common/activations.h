// Activation functions in f32, from the two transcendental steps that all hardware has.
//
// Real is float, or a vector of floats with its own choose, exp2_fast and reciprocal_fast.
#pragma once

#include "prelude/prelude.h"

namespace tw {

// The values are those of tw_activation.
enum class Activation : int32_t { none, relu, gelu, gelu_tanh, silu };

constexpr float log2_e = 1.44269504F;

template <class Real>
TW_INLINE Real choose(bool condition, Real yes, Real no) {
  return condition ? yes : no;
}

// Keeps NaN, as PyTorch's does.
template <class Real>
TW_INLINE Real relu(Real x) {
  return choose(x < 0, Real{0}, x);
}

template <class Real>
TW_INLINE Real sigmoid(Real x) {
  return reciprocal_fast(1.0F + exp2_fast(-log2_e * x));
}

template <class Real>
TW_INLINE Real silu(Real x) {
  return x * sigmoid(x);
}

constexpr float gelu_linear = 1.59576912F;
constexpr float gelu_cubic = 0.0713548163F;

// (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for negative x.
template <class Real>
TW_INLINE Real gelu_tanh(Real x) {
  return x * sigmoid(x * (gelu_linear + gelu_cubic * x * x));
}

// The normal distribution's tail is exp(-x^2 / 2) times a slowly varying function. This polynomial
// for that function is a minimax fit that puts the tail within 1.4e-8.
template <class Real>
TW_INLINE Real normal_below(Real x) {
  const Real t = reciprocal_fast(1.0F + 0.28F * choose(x < 0, -x, x));
  Real fit = -0.106518529F;
  fit = fit * t + 0.392879188F;
  fit = fit * t - 0.242048487F;
  fit = fit * t + 0.273134559F;
  fit = fit * t + 0.0657434389F;
  fit = fit * t + 0.116809815F;
  const Real tail = fit * t * exp2_fast(-0.5F * log2_e * x * x);
  return choose(x < 0, tail, 1.0F - tail);
}

template <class Real>
TW_INLINE Real gelu(Real x) {
  return x * normal_below(x);
}

}  // namespace tw
