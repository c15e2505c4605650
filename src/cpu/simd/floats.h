// A vector of f32 that reads like a float, for the formulas that we share with the GPUs.
#pragma once

#include "cpu/simd/target.h"

HWY_BEFORE_NAMESPACE();
namespace tw::cpu::HWY_NAMESPACE {

struct Floats {
  Vec<float> vector;

  Floats() = default;
  // NOLINTBEGIN(google-explicit-constructor): formulas mix vectors and constants.
  HWY_INLINE Floats(Vec<float> values) : vector(values) {}
  HWY_INLINE Floats(float value) : vector(hn::Set(Tag<float>(), value)) {}
  // NOLINTEND(google-explicit-constructor)
};

using FloatMask = hn::Mask<Tag<float>>;

HWY_INLINE Floats operator+(Floats a, Floats b) {
  return hn::Add(a.vector, b.vector);
}

HWY_INLINE Floats operator-(Floats a, Floats b) {
  return hn::Sub(a.vector, b.vector);
}

HWY_INLINE Floats operator*(Floats a, Floats b) {
  return hn::Mul(a.vector, b.vector);
}

HWY_INLINE Floats operator-(Floats x) {
  return hn::Neg(x.vector);
}

HWY_INLINE FloatMask operator<(Floats a, Floats b) {
  return hn::Lt(a.vector, b.vector);
}

HWY_INLINE Floats choose(FloatMask condition, Floats yes, Floats no) {
  return hn::IfThenElse(condition, yes.vector, no.vector);
}

HWY_INLINE Floats reciprocal_fast(Floats x) {
  return hn::Div(Floats(1.0F).vector, x.vector);
}

// Keeps NaN, which Highway's Exp does not. Gives 0 below -126.5 and Inf from 127.5.
HWY_INLINE Floats exp2_fast(Floats x) {
  x = choose(x < -127.0F, -127.0F, choose(128.0F < x, 128.0F, x));
  // Adding 1.5 * 2^23 rounds x to a whole number, and leaves that in the low bits, here with the
  // bias of an exponent.
  constexpr float rounder = 0x1.8p23F + 127;
  const Floats shifted = x + rounder;
  const Floats fraction = x - (shifted - rounder);
  const auto power = hn::ShiftLeft<23>(hn::BitCast(Tag<uint32_t>(), shifted.vector));
  // Taylor's series of 2^fraction, within 8e-9 for a fraction up to 1/2.
  Floats series = 1.52527338e-5F;
  series = series * fraction + 1.54035304e-4F;
  series = series * fraction + 1.33335581e-3F;
  series = series * fraction + 9.61812911e-3F;
  series = series * fraction + 5.55041087e-2F;
  series = series * fraction + 0.240226507F;
  series = series * fraction + 0.693147181F;
  series = series * fraction + 1.0F;
  return series * hn::BitCast(Tag<float>(), power);
}

HWY_INLINE Floats activate(Activation activation, Floats x) {
  switch (activation) {
    case Activation::relu:
      return relu(x);
    case Activation::gelu:
      return gelu(x);
    case Activation::gelu_tanh:
      return gelu_tanh(x);
    case Activation::silu:
      return silu(x);
    case Activation::none:
      break;
  }
  return x;
}

}  // namespace tw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
