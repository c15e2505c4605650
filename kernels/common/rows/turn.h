// The cosine and sine of RoPE's angles, which reach millions of radians. A GPU's own instructions
// are ten times less exact than an f32 output needs, and a CPU has none.
#pragma once

#include "prelude/prelude.h"

namespace tw {

template <class Real>
struct Turn {
  Real cosine;
  Real sine;
};

// For numbers below 2^22.
template <class Real>
TW_INLINE Real nearest_whole(const Real& x) {
  return (x + 0x1.8p23F) - 0x1.8p23F;
}

// Within 2e-7 up to 2^24 radians, and 2e-5 up to 2^31.
template <class Real>
TW_INLINE Turn<Real> turn_by(const Real& angle) {
  // Pi is the sum of these two. Multiples of the first come off exactly: 2048 at a time, then one.
  constexpr float pi = 3.14159274F;
  constexpr float pi_rest = -8.74227766e-8F;
  const Real coarse = 2048 * nearest_whole(angle * (1 / (2048 * pi)));
  const Real near = multiply_add(coarse, -pi, angle);
  const Real halves = nearest_whole((near - coarse * pi_rest) * (1 / pi));
  const Real x = multiply_add(halves, -pi, near) - (coarse + halves) * pi_rest;
  const Real is_odd = halves - 2 * nearest_whole(0.5F * halves);  // 0, 1 or -1
  const Real sign = 1 - 2 * is_odd * is_odd;

  // Taylor's series, within 7e-9 for x up to pi / 2.
  const Real square = x * x;
  Real cosine = square * (1.0F / 479001600) - 1.0F / 3628800;
  cosine = cosine * square + 1.0F / 40320;
  cosine = cosine * square - 1.0F / 720;
  cosine = cosine * square + 1.0F / 24;
  cosine = cosine * square - 1.0F / 2;
  Real sine = square * (1 / 6227020800.0F) - 1.0F / 39916800;
  sine = sine * square + 1.0F / 362880;
  sine = sine * square - 1.0F / 5040;
  sine = sine * square + 1.0F / 120;
  sine = sine * square - 1.0F / 6;
  return {sign * (cosine * square + 1), sign * (x * square * sine + x)};
}

}  // namespace tw
