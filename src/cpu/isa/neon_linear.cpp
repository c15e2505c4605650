// The linear layer's instructions on NEON.
#include "cpu/isa/architecture.h"

#ifdef TW_NEON
#include "cpu/simd/linear_port.h"

#include "cpu/isa/neon_steps.h"

HWY_BEFORE_NAMESPACE();
namespace tw::cpu::HWY_NAMESPACE {
namespace {

// One of matmul's steps, for weights of `bits` bits. A step for signed bytes takes up to 7 as they
// are. Weights of 8 lose their 128, which is all that `start` makes up for.
template <class Dot, int bits>
struct StepFromDot : WordSums {
  static constexpr bool drops_zero = bits == 8 && !Dot::is_biased;
  static constexpr int chains = 2;

  static HWY_INLINE auto spread(int32_t word) { return Dot::spread(word); }
  static HWY_INLINE Ints begin(Ints start) { return drops_zero ? hn::Zero(Tag<int32_t>()) : start; }

  template <class Spread>
  static HWY_INLINE Ints multiply_add(Spread x, Ints weights, Ints sums) {
    const Ints signs = hn::Set(Tag<int32_t>(), bit_cast<int32_t>(0x80 * each_byte));
    return Dot::multiply_add(x, drops_zero ? hn::Xor(weights, signs) : weights, sums);
  }
};

template <int bits>
using I8mm = StepFromDot<MixedDotStep, bits>;
template <int bits>
using Dotprod = StepFromDot<DotStep, bits>;
template <int bits>
using Basic = StepFromDot<BasicByteStep, bits>;

}  // namespace
}  // namespace tw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

std::span<const tw::cpu::LinearKernels> tw::cpu::neon_linear_port() {
  using namespace HWY_NAMESPACE;
  static constexpr std::array kernels = {make_linear_kernels<I8mm, 2>("neon i8mm"),
                                         make_linear_kernels<Dotprod, 2>("neon dotprod"),
                                         make_linear_kernels<Basic, 2>("neon basic")};
  return kernels;
}
#endif
