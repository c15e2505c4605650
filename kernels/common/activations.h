// Activation functions in f32, from the two transcendental steps that all hardware has.
#pragma once

#include "prelude/prelude.h"

namespace tw {

// The values are those of tw_activation.
enum class Activation : int32_t { none, relu, gelu, gelu_tanh, silu };

constexpr float log2_e = 1.44269504F;

// Keeps NaN, as PyTorch's does.
template <class Real>
TW_INLINE Real relu(Real x) {
  return x < 0 ? Real{0} : x;
}

TW_INLINE float sigmoid(float x) {
  return reciprocal_fast(1.0F + exp2_fast(-log2_e * x));
}

TW_INLINE float silu(float x) {
  return x * sigmoid(x);
}

// (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for negative x.
TW_INLINE float gelu_tanh(float x) {
  return x * sigmoid(x * (1.59576912F + 0.0713548163F * x * x));
}

// The normal distribution's tail is exp(-x^2 / 2) times a slowly varying function. This polynomial
// for that function is a minimax fit that puts the tail within 1.4e-8.
TW_INLINE float gelu(float x) {
  const float t = reciprocal_fast(1.0F + 0.28F * (x < 0 ? -x : x));
  float fit = -0.106518529F;
  fit = fit * t + 0.392879188F;
  fit = fit * t - 0.242048487F;
  fit = fit * t + 0.273134559F;
  fit = fit * t + 0.0657434389F;
  fit = fit * t + 0.116809815F;
  const float tail = fit * t * exp2_fast(-0.5F * log2_e * x * x);
  return x * (x < 0 ? tail : 1.0F - tail);
}

}  // namespace tw
