// Any CPU: the vectors that the compiler may assume, or else plain loops over four lanes.

// Highway 1.0.3 shuns those loops under GCC 12.2 for a fault in MulHigh, which we do not use.
#define HWY_BROKEN_EMU128 0
#include "cpu/simd/port.h"

HWY_BEFORE_NAMESPACE();
namespace tw::cpu::HWY_NAMESPACE {
namespace {

struct I32Step : Step<int32_t, int32_t> {
  static HWY_INLINE Vector multiply_add(Vector a, Vector b, Vector sums) {
    return hn::Add(sums, hn::Mul(a, b));
  }
};

}  // namespace
}  // namespace tw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tw::cpu {
namespace {

bool always() {
  return true;
}

constexpr int lanes = HWY_NAMESPACE::lanes;
constexpr BlockSizes sizes = {
    .lanes = lanes, .nr = 2 * lanes, .mr = {4, 4}, .dot_lines = 2, .kc = 256, .nc = 128};

}  // namespace

std::span<const Kernels> portable_port() {
  using HWY_NAMESPACE::F32Step;
  using HWY_NAMESPACE::I32Step;
  using HWY_NAMESPACE::make_kernels;
  static constexpr std::array kernels = {
      make_kernels<float, F32Step, sizes>("portable basic", always),
      make_kernels<F16, F32Step, sizes>("portable basic", always),
      make_kernels<BF16, F32Step, sizes>("portable basic", always),
      make_kernels<int8_t, I32Step, sizes>("portable basic", always),
  };
  return kernels;
}

}  // namespace tw::cpu
