// NEON's multiply-adds of words, for matmul, attention and the linear layer.
//
// The extensions are written as assembly. Their intrinsics would let the compiler use them in all
// the code around, which must also run without them.
#pragma once

#include "cpu/simd/step.h"

// GNU's assembler takes these extensions only on top of Armv8.2, which the two features imply.
#if defined(__clang__) || defined(__ARM_FEATURE_DOTPROD) || defined(__ARM_FEATURE_SVE)
#define TW_WITH(extension) ".arch_extension " #extension "\n\t"
#else
#define TW_WITH(extension) ".arch armv8.2-a+crypto+" #extension "\n\t"
#endif

HWY_BEFORE_NAMESPACE();
namespace tw::cpu::HWY_NAMESPACE {

// For the instructions that can read a word of A from one lane. Loading it there leaves the vector
// units free, which filling a vector with it does not.
struct TakesLane {
  struct Lane {
    float bits;  // a type that lives in vector registers
  };

  template <class Sum>
  static HWY_INLINE Lane spread(Sum word) {
    return {bit_cast<float>(word)};
  }
};

// Products of bytes fit in 16 bits, and are widened as they are added in pairs.
struct BasicByteStep : Step<int8_t, int32_t> {
  static HWY_INLINE Vector multiply_add(Vector a, Vector b, Vector sums) {
    const int8x16_t left = vreinterpretq_s8_s32(a.raw);
    const int8x16_t right = vreinterpretq_s8_s32(b.raw);
    const int32x4_t low = vpaddlq_s16(vmull_s8(vget_low_s8(left), vget_low_s8(right)));
    const int32x4_t high = vpaddlq_s16(vmull_high_s8(left, right));
    return hn::Add(sums, Vector(vpaddq_s32(low, high)));
  }
};

struct DotStep : Step<int8_t, int32_t>, TakesLane {
  using TakesLane::spread;

  static HWY_INLINE Vector multiply_add(Vector a, Vector b, Vector sums) {
    asm(TW_WITH(dotprod) "sdot %0.4s, %1.16b, %2.16b" : "+w"(sums.raw) : "w"(b.raw), "w"(a.raw));
    return sums;
  }
  static HWY_INLINE Vector multiply_add(Lane a, Vector b, Vector sums) {
    asm(TW_WITH(dotprod) "sdot %0.4s, %1.16b, %2.4b[0]" : "+w"(sums.raw) : "w"(b.raw), "w"(a.bits));
    return sums;
  }
};

struct I8mmStep : DotStep {
  static HWY_INLINE Vector multiply_add_square(Vector a, Vector b, Vector sums) {
    asm(TW_WITH(i8mm) "smmla %0.4s, %1.16b, %2.16b" : "+w"(sums.raw) : "w"(a.raw), "w"(b.raw));
    return sums;
  }
};

// i8mm's dot product for a B of unsigned bytes.
struct MixedDotStep : Step<uint8_t, int32_t>, TakesLane {
  using TakesLane::spread;

  static HWY_INLINE Vector multiply_add(Lane a, Vector b, Vector sums) {
    asm(TW_WITH(i8mm) "usdot %0.4s, %1.16b, %2.4b[0]" : "+w"(sums.raw) : "w"(b.raw), "w"(a.bits));
    return sums;
  }
};

// These take subnormal numbers as zero and round to odd. A square gives the bits of two dot
// products, so a result does not depend on which micro-kernel served it.
struct Bf16Step : Step<BF16, float>, TakesLane {
  using TakesLane::spread;

  static HWY_INLINE Vector multiply_add(Vector a, Vector b, Vector sums) {
    asm(TW_WITH(bf16) "bfdot %0.4s, %1.8h, %2.8h" : "+w"(sums.raw) : "w"(b.raw), "w"(a.raw));
    return sums;
  }
  static HWY_INLINE Vector multiply_add(Lane a, Vector b, Vector sums) {
    asm(TW_WITH(bf16) "bfdot %0.4s, %1.8h, %2.2h[0]" : "+w"(sums.raw) : "w"(b.raw), "w"(a.bits));
    return sums;
  }
  static HWY_INLINE Vector multiply_add_square(Vector a, Vector b, Vector sums) {
    asm(TW_WITH(bf16) "bfmmla %0.4s, %1.8h, %2.8h" : "+w"(sums.raw) : "w"(a.raw), "w"(b.raw));
    return sums;
  }
};

}  // namespace tw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
