// AVX2 with FMA and F16C, and with AVX-VNNI where the machine has it.
#ifdef __x86_64__
#include <cpuid.h>

#define HWY_BASELINE_TARGETS HWY_AVX2
#include "cpu/simd/port.h"

HWY_BEFORE_NAMESPACE();
namespace tw::cpu::HWY_NAMESPACE {
namespace {

// Assembly, as the rest of this file must run without the extension.
struct VnniStep : Step<uint8_t, int32_t> {
  static HWY_INLINE Vector multiply_add(Vector a, Vector b, Vector sums) {
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(b.raw), "x"(a.raw));
    return sums;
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

// For the two features that __builtin_cpu_supports does not know in every compiler.
struct Cpuid {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;

  Cpuid(unsigned leaf, unsigned subleaf) {
    __get_cpuid_count(leaf, subleaf, &eax, &ebx, &ecx, &edx);
  }
};

bool has_avx2() {
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
         __builtin_cpu_supports("bmi2") && (Cpuid(1, 0).ecx & bit_F16C) != 0;
}

bool has_vnni() {
  constexpr unsigned avx_vnni = 1U << 4;
  return has_avx2() && (Cpuid(7, 1).eax & avx_vnni) != 0;
}

constexpr BlockSizes sizes = {
    .lanes = 8, .nr = 16, .mr = {8, 6}, .dot_lines = 2, .kc = 256, .nc = 192};

}  // namespace

std::span<const Kernels> avx2_port() {
  using namespace HWY_NAMESPACE;
  static constexpr std::array kernels = {
      make_kernels<int8_t, VnniStep, sizes>("avx2 vnni", has_vnni),
      make_kernels<float, F32Step, sizes>("avx2 basic", has_avx2),
      make_kernels<F16, F32Step, sizes>("avx2 basic", has_avx2),
      make_kernels<BF16, F32Step, sizes>("avx2 basic", has_avx2),
      make_kernels<int8_t, I16Step, sizes>("avx2 basic", has_avx2),
  };
  return kernels;
}

}  // namespace tw::cpu
#endif
