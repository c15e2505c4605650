// The linear layer's instructions on AVX2.
#include "cpu/isa/architecture.h"

#ifdef TW_X86_64
#define HWY_BASELINE_TARGETS HWY_AVX2
#include "cpu/simd/linear_port.h"

#include "cpu/isa/avx2_vnni.h"

HWY_BEFORE_NAMESPACE();
namespace tw::cpu::HWY_NAMESPACE {
namespace {

struct VnniStep : WordSums {
  static constexpr int chains = 2;
  static HWY_INLINE Ints multiply_add(Ints x, Ints weights, Ints sums) {
    return add_byte_products(x, weights, sums);
  }
};

struct Pairs {
  static HWY_INLINE Shorts multiply_bytes(Ints weights, Ints x) {
    return {_mm256_maddubs_epi16(weights.raw, x.raw)};
  }
  static HWY_INLINE Ints add_shorts(Shorts shorts) {
    return {_mm256_madd_epi16(shorts.raw, _mm256_set1_epi16(1))};
  }
  static HWY_INLINE Bytes times_signs(Bytes x, Bytes signs) {
    return {_mm256_sign_epi8(x.raw, signs.raw)};
  }
};

template <int>
using Vnni = VnniStep;
template <int bits>
using Basic = StepFromPairs<Pairs, bits>;

}  // namespace
}  // namespace tw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

std::span<const tw::cpu::LinearKernels> tw::cpu::avx2_linear_port() {
  using namespace HWY_NAMESPACE;
  static constexpr std::array kernels = {make_linear_kernels<Vnni, 1>("avx2 vnni"),
                                         make_linear_kernels<Basic, 1>("avx2 basic")};
  return kernels;
}
#endif
