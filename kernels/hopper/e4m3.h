// Packed conversions to 8 bits: to integers, and to e4m3, the float with three bits of fraction
// and a largest value of 448.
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

// Rounds four numbers to integers of 8 bits, and saturates. The assembler makes it two
// instructions.
template <bool is_signed>
TW_INLINE uint32_t f32_to_bytes(float first, float second, float third, float fourth) {
  const auto shift_in = [](uint32_t bits, float high, float low) {
    const int a = __float2int_rn(high);
    const int b = __float2int_rn(low);
    if constexpr (is_signed) {
      asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, %0;" : "+r"(bits) : "r"(a), "r"(b));
    } else {
      asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %0;" : "+r"(bits) : "r"(a), "r"(b));
    }
    return bits;
  };
  return shift_in(shift_in(0, fourth, third), second, first);
}

TW_INLINE float sum_of_e4m3_pair(uint16_t bits) {
  uint32_t halves;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(bits));
  return f16_to_f32(static_cast<uint16_t>(halves)) +
         f16_to_f32(static_cast<uint16_t>(halves >> 16));
}

}  // namespace tw::hopper
