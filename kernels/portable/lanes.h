// Reductions over the lanes of a warp.
#pragma once

#include "prelude/prelude.h"

namespace tw {

TW_INLINE float plus(float a, float b) {
  return a + b;
}

// Combines a value over each aligned group of `lanes` lanes, all of which get the result.
template <int lanes, class T, class Combine>
TW_INLINE T across_lanes(T value, Combine combine) {
#pragma unroll
  for (int distance = 1; distance < lanes; distance *= 2) {
    value = combine(value, read_lane(value, lane_index() ^ distance));
  }
  return value;
}

}  // namespace tw
