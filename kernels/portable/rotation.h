// The turn that RoPE gives a pair of numbers.
#pragma once

#include "prelude/prelude.h"

namespace tw {

struct Rotation {
  float cosine = 1;
  float sine = 0;

  // `angle` may be millions of turns, so the whole ones come off with 2 pi in two parts.
  static TW_INLINE Rotation by(float angle, float magnitude) {
    constexpr float rounder = 0x1.8p23F;
    const float turns = multiply_add(angle, 0.159154943F, rounder) - rounder;
    const float rest =
        multiply_add(turns, 1.74845553e-7F, multiply_add(turns, -6.28318548F, angle));
    return {magnitude * cosine_fast(rest), magnitude * sine_fast(rest)};
  }

  TW_INLINE void apply(float& first, float& second) const {
    const float turned = first * cosine - second * sine;
    second = first * sine + second * cosine;
    first = turned;
  }
};

}  // namespace tw
