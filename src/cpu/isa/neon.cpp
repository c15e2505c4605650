// NEON, with dotprod, i8mm and bf16 where the machine has them.
#include "cpu/isa/architecture.h"

#ifdef TW_NEON
#include "cpu/simd/port.h"

#include "cpu/isa/neon_steps.h"
#include "os/machine.h"

namespace tw::cpu {
namespace {

bool always() {
  return true;
}

bool has_dotprod() {
  return os::arm_features().dotprod;
}

bool has_i8mm() {
  return has_dotprod() && os::arm_features().i8mm;
}

bool has_bf16() {
  return os::arm_features().bf16;
}

// 24 of the 32 registers hold sums, and a block fills half of an L2 cache of 512 KiB.
constexpr BlockSizes sizes = {
    .lanes = 4, .nr = 16, .mr = {8, 8, 6, 6}, .dot_lines = 4, .kc = 256, .nc = 256};

}  // namespace

std::span<const Kernels> neon_port() {
  using namespace HWY_NAMESPACE;
  static constexpr std::array kernels = {
      make_kernels<BF16, Bf16Step, sizes>("neon bf16", has_bf16),
      make_kernels<int8_t, I8mmStep, sizes>("neon i8mm", has_i8mm),
      make_kernels<int8_t, DotStep, sizes>("neon dotprod", has_dotprod),
      make_kernels<float, F32Step, sizes>("neon basic", always),
      make_kernels<F16, F32Step, sizes>("neon basic", always),
      make_kernels<BF16, F32Step, sizes>("neon basic", always),
      make_kernels<int8_t, BasicByteStep, sizes>("neon basic", always),
  };
  return kernels;
}

}  // namespace tw::cpu
#endif
