// The instruction that rounds to OCP FP8, on the GPUs that have one.
#pragma once

#include "prelude/prelude.h"

namespace tw {

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 890
constexpr bool rounds_to_fp8 = true;

// To nearest even, and saturating; `low` goes to the lower byte.
template <int exponent_bits>
TW_INLINE uint16_t f32_to_fp8_pair(float low, float high) {
  uint16_t bits;
  if constexpr (exponent_bits == 4) {
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(bits) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(bits) : "f"(high), "f"(low));
  }
  return bits;
}
#else
constexpr bool rounds_to_fp8 = false;

template <int exponent_bits>
uint16_t f32_to_fp8_pair(float low, float high);
#endif

}  // namespace tw
