// The linear layer's instructions on AVX-512.
#include "cpu/isa/architecture.h"

#ifdef TW_AVX512
#define HWY_BASELINE_TARGETS HWY_AVX3
#include "cpu/simd/linear_port.h"

HWY_BEFORE_NAMESPACE();
namespace tw::cpu::HWY_NAMESPACE {
namespace {

// Assembly, as the rest of this file must run without the extension.
struct VnniStep : WordSums {
  static constexpr int chains = 2;
  static HWY_INLINE Ints multiply_add(Ints x, Ints weights, Ints sums) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(weights.raw), "v"(x.raw));
    return sums;
  }
};

struct Pairs {
  static HWY_INLINE Shorts multiply_bytes(Ints weights, Ints x) {
    return {_mm512_maddubs_epi16(weights.raw, x.raw)};
  }
  static HWY_INLINE Ints add_shorts(Shorts shorts) {
    return {_mm512_madd_epi16(shorts.raw, _mm512_set1_epi16(1))};
  }
  static HWY_INLINE Bytes times_signs(Bytes x, Bytes signs) {
    return {
        _mm512_mask_sub_epi8(x.raw, _mm512_movepi8_mask(signs.raw), _mm512_setzero_si512(), x.raw)};
  }
};

template <int>
using Vnni = VnniStep;
template <int bits>
using Basic = StepFromPairs<Pairs, bits>;

}  // namespace
}  // namespace tw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

std::span<const tw::cpu::LinearKernels> tw::cpu::avx512_linear_port() {
  using namespace HWY_NAMESPACE;
  static constexpr std::array kernels = {make_linear_kernels<Vnni, 2>("avx512 vnni"),
                                         make_linear_kernels<Basic, 2>("avx512 basic")};
  return kernels;
}
#endif
