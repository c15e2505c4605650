// The linear layer's instructions on any CPU.

#define HWY_BROKEN_EMU128 0  // see portable.cpp
#include "cpu/simd/linear_port.h"

HWY_BEFORE_NAMESPACE();
namespace tw::cpu::HWY_NAMESPACE {
namespace {

struct Pairs {
  static HWY_INLINE Shorts of_bytes(Ints weights, Ints x) {
    const SplitBytes a = SplitBytes::of_signed(x);
    const SplitBytes b = SplitBytes::of_unsigned(weights);
    return hn::Add(hn::Mul(a.even, b.even), hn::Mul(a.odd, b.odd));
  }
  // Our products of two lanes always fit in one.
  static HWY_INLINE Ints of_shorts(Shorts a, Shorts b) {
    const Ints products = hn::BitCast(Tag<int32_t>(), hn::Mul(a, b));
    return hn::Add(hn::ShiftRight<16>(hn::ShiftLeft<16>(products)), hn::ShiftRight<16>(products));
  }
};

template <int bits>
using Basic = StepFromPairs<Pairs, bits>;

}  // namespace
}  // namespace tw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

std::span<const tw::cpu::LinearKernels> tw::cpu::portable_linear_port() {
  using namespace HWY_NAMESPACE;
  static constexpr std::array kernels = {make_linear_kernels<Basic, 1>("portable basic")};
  return kernels;
}
