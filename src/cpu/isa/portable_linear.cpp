// The linear layer's instructions on any CPU.

#define HWY_BROKEN_EMU128 0  // see portable.cpp
#include "cpu/simd/linear_port.h"

HWY_BEFORE_NAMESPACE();
namespace tw::cpu::HWY_NAMESPACE {
namespace {

// The products of the even bytes and of the odd ones, each of which fits in 16 bits.
struct Products {
  Shorts even;
  Shorts odd;

  static HWY_INLINE Products of(Ints weights, Ints x) {
    const Shorts low = hn::Set(hn::DFromV<Shorts>(), 0xff);
    const Shorts a = as_shorts(x);
    const Shorts b = as_shorts(weights);
    return {hn::Mul(hn::ShiftRight<8>(hn::ShiftLeft<8>(a)), hn::And(b, low)),
            hn::Mul(hn::ShiftRight<8>(a), hn::And(hn::ShiftRight<8>(b), low))};
  }
};

struct Pairs {
  static HWY_INLINE Shorts multiply_bytes(Ints weights, Ints x) {
    const Products products = Products::of(weights, x);
    return hn::Add(products.even, products.odd);
  }
  static HWY_INLINE Ints add_shorts(Shorts shorts) {
    const Ints words = hn::BitCast(Tag<int32_t>(), shorts);
    return hn::Add(hn::ShiftRight<16>(hn::ShiftLeft<16>(words)), hn::ShiftRight<16>(words));
  }
};

// In place of WideStep, whose work on single bytes the compiler does not turn into vectors.
struct ByteStep : WordSums {
  static HWY_INLINE Ints multiply_add(Ints x, Ints weights, Ints sums) {
    const Products products = Products::of(weights, x);
    return hn::Add(sums,
                   hn::Add(Pairs::add_shorts(products.even), Pairs::add_shorts(products.odd)));
  }
};

template <int bits>
using Basic = Choose<bits == 8, ByteStep, StepFromPairs<Pairs, bits>>;

}  // namespace
}  // namespace tw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

std::span<const tw::cpu::LinearKernels> tw::cpu::portable_linear_port() {
  using namespace HWY_NAMESPACE;
  static constexpr std::array kernels = {make_linear_kernels<Basic, 1>("portable basic")};
  return kernels;
}
