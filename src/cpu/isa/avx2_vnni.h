// AVX-VNNI's dot product of bytes.
#pragma once

#include "cpu/simd/target.h"

HWY_BEFORE_NAMESPACE();
namespace tw::cpu::HWY_NAMESPACE {

// Assembly, as the code around it must run without the extension. MSVC needs no leave to use one.
HWY_INLINE Vec<int32_t> add_byte_products(Vec<int32_t> signed_bytes, Vec<int32_t> unsigned_bytes,
                                          Vec<int32_t> sums) {
#ifdef TW_MSVC
  sums.raw = _mm256_dpbusd_avx_epi32(sums.raw, unsigned_bytes.raw, signed_bytes.raw);
#else
  asm("%{vex%} vpdpbusd %2, %1, %0"
      : "+x"(sums.raw)
      : "x"(unsigned_bytes.raw), "x"(signed_bytes.raw));
#endif
  return sums;
}

}  // namespace tw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
