// Reductions and exchanges among the lanes of a warp.
#pragma once

#include "prelude/prelude.h"

namespace tw {

TW_INLINE float plus(float a, float b) {
  return a + b;
}

template <class T>
TW_INLINE T* read_lane_pointer(T* pointer, int lane) {
  const auto halves = bit_cast<Vector<uint32_t, 2>>(pointer);
  return bit_cast<T*>(Vector<uint32_t, 2>{read_lane(halves[0], lane), read_lane(halves[1], lane)});
}

// Combines a value over each aligned group of `lanes` lanes, all of which get the result.
template <int lanes, class T, class Combine>
TW_INLINE T across_lanes(T value, Combine combine) {
#pragma unroll
  for (int distance = 1; distance < lanes; distance *= 2) {
    value = combine(value, exchange_lanes(value, distance));
  }
  return value;
}

// In each aligned group of four lanes, word j of lane i changes places with word i of lane j.
TW_INLINE void transpose_among_four(Vector<uint32_t, 4>& words) {
#pragma unroll
  for (int distance = 1; distance < 4; distance *= 2) {
    const bool is_upper = (lane_index() & distance) != 0;
#pragma unroll
    for (int low = 0; low < 4; ++low) {
      if ((low & distance) == 0) {
        const uint32_t received =
            exchange_lanes(is_upper ? words[low] : words[low + distance], distance);
        words[low] = is_upper ? received : words[low];
        words[low + distance] = is_upper ? words[low + distance] : received;
      }
    }
  }
}

}  // namespace tw
