// AVX2 with FMA and F16C, and with AVX-VNNI where the machine has it.
#include "cpu/isa/architecture.h"

#ifdef TW_X86_64
#define HWY_BASELINE_TARGETS HWY_AVX2
#include "cpu/simd/port.h"

#include "cpu/isa/avx2_vnni.h"

HWY_BEFORE_NAMESPACE();
namespace tw::cpu::HWY_NAMESPACE {
namespace {

struct VnniStep : Step<uint8_t, int32_t> {
  static HWY_INLINE Vector multiply_add(Vector a, Vector b, Vector sums) {
    return add_byte_products(a, b, sums);
  }
};

// Bytes are widened because the one instruction that multiplies them as they are saturates.
struct I16Step : Step<int16_t, int32_t> {
  static HWY_INLINE Vector multiply_add(Vector a, Vector b, Vector sums) {
    return hn::Add(sums, Vector{_mm256_madd_epi16(a.raw, b.raw)});
  }
};

}  // namespace
}  // namespace tw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tw::cpu {
namespace {

constexpr BlockSizes sizes = {
    .lanes = 8, .nr = 16, .mr = {8, 6}, .dot_lines = 2, .kc = 256, .nc = 192};

}  // namespace

std::span<const Kernels> avx2_port() {
  using namespace HWY_NAMESPACE;
  static constexpr std::array kernels = {
      make_kernels<int8_t, VnniStep, sizes>("avx2 vnni", has_avx2_vnni),
      make_kernels<float, F32Step, sizes>("avx2 basic", has_avx2),
      make_kernels<F16, F32Step, sizes>("avx2 basic", has_avx2),
      make_kernels<BF16, F32Step, sizes>("avx2 basic", has_avx2),
      make_kernels<int8_t, I16Step, sizes>("avx2 basic", has_avx2),
  };
  return kernels;
}

}  // namespace tw::cpu
#endif
