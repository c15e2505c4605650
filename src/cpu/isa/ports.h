// The ports that are built for this architecture.
#pragma once

#include <array>
#include <span>

#include "cpu/kernels.h"

namespace tw::cpu {

// Each lists its kernels for every operand type, fastest first.
std::span<const Kernels> avx512_port();
std::span<const Kernels> avx2_port();
std::span<const Kernels> neon_port();
std::span<const Kernels> portable_port();

inline constexpr std::array ports = {
#ifdef TW_AVX512
    avx512_port,
#endif
#ifdef TW_X86_64
    avx2_port,
#endif
#ifdef TW_NEON
    neon_port,
#endif
    portable_port,
};

}  // namespace tw::cpu
