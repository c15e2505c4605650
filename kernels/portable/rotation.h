// The turn that RoPE gives a pair of numbers.
#pragma once

#include "common/rows/turn.h"

namespace tw {

struct Rotation {
  float cosine = 1;
  float sine = 0;

  static TW_INLINE Rotation by(float angle, float magnitude) {
    const Turn<float> turn = turn_by(angle);
    return {magnitude * turn.cosine, magnitude * turn.sine};
  }

  TW_INLINE void apply(float& first, float& second) const {
    const float turned = first * cosine - second * sine;
    second = first * sine + second * cosine;
    first = turned;
  }
};

}  // namespace tw
