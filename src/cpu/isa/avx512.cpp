// AVX-512, with BF16 and VNNI where the machine has them.
#include "cpu/isa/architecture.h"

#ifdef TW_AVX512
#define HWY_BASELINE_TARGETS HWY_AVX3
#include "cpu/simd/port.h"

HWY_BEFORE_NAMESPACE();
namespace tw::cpu::HWY_NAMESPACE {
namespace {

// The two extensions are written as assembly. Their intrinsics would let the compiler use them all
// over this file, which must also run without them.

// Both of its instructions take subnormal numbers as zero.
struct Bf16Step : Step<BF16, float> {
  struct Rounding {
    template <class Out, class V>
    static HWY_INLINE Vec<Bits<Out>> to_bits(V sums) {
      if constexpr (same_type<Out, BF16>) {
        Vec<uint16_t> bits;
        asm("vcvtneps2bf16 %1, %0" : "=v"(bits.raw) : "v"(sums.raw));
        return bits;
      } else {
        return narrow_to_bits<Out>(sums);
      }
    }
  };

  static HWY_INLINE Vector multiply_add(Vector a, Vector b, Vector sums) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sums.raw) : "v"(b.raw), "v"(a.raw));
    return sums;
  }
};

struct VnniStep : Step<uint8_t, int32_t> {
  static HWY_INLINE Vector multiply_add(Vector a, Vector b, Vector sums) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(b.raw), "v"(a.raw));
    return sums;
  }
};

// Bytes are widened because the one instruction that multiplies them as they are saturates.
struct I16Step : Step<int16_t, int32_t> {
  static HWY_INLINE Vector multiply_add(Vector a, Vector b, Vector sums) {
    return hn::Add(sums, Vector{_mm512_madd_epi16(a.raw, b.raw)});
  }
};

}  // namespace
}  // namespace tw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tw::cpu {
namespace {

constexpr BlockSizes sizes = {
    .lanes = 16, .nr = 64, .mr = {8, 8, 8, 6}, .dot_lines = 4, .kc = 512, .nc = 256};

}  // namespace

std::span<const Kernels> avx512_port() {
  using namespace HWY_NAMESPACE;
  static constexpr std::array kernels = {
      make_kernels<BF16, Bf16Step, sizes>("avx512 bf16", has_avx512_bf16),
      make_kernels<int8_t, VnniStep, sizes>("avx512 vnni", has_avx512_vnni),
      make_kernels<float, F32Step, sizes>("avx512 basic", has_avx512),
      make_kernels<F16, F32Step, sizes>("avx512 basic", has_avx512),
      make_kernels<BF16, F32Step, sizes>("avx512 basic", has_avx512),
      make_kernels<int8_t, I16Step, sizes>("avx512 basic", has_avx512),
  };
  return kernels;
}

}  // namespace tw::cpu
#endif
