// Conversions for e4m3, the 8-bit float with three bits of fraction and a largest value of 448.
#pragma once

#include "common/formats.h"

namespace tw::hopper {

// Rounds to nearest and saturates; `low` goes to the lower byte.
TW_INLINE uint16_t f32_to_e4m3_pair(float low, float high) {
  uint16_t bits;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(bits) : "f"(high), "f"(low));
  return bits;
}

TW_INLINE uint32_t f32_to_e4m3(float first, float second, float third, float fourth) {
  uint32_t bits;
  asm("mov.b32 %0, {%1, %2};"
      : "=r"(bits)
      : "h"(f32_to_e4m3_pair(first, second)), "h"(f32_to_e4m3_pair(third, fourth)));
  return bits;
}

TW_INLINE float sum_of_e4m3_pair(uint16_t bits) {
  uint32_t halves;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(bits));
  return f16_to_f32(static_cast<uint16_t>(halves)) +
         f16_to_f32(static_cast<uint16_t>(halves >> 16));
}

}  // namespace tw::hopper
