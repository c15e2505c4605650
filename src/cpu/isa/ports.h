// The ports that are built for this architecture.
#pragma once

#include <array>
#include <span>

#include "cpu/kernels.h"

namespace tw::cpu {

// Each lists its kernels for every operand type, fastest first.
std::span<const Kernels> avx512_port();
std::span<const Kernels> avx2_port();
std::span<const Kernels> portable_port();

inline constexpr std::array ports = {
#ifdef __x86_64__
    avx512_port,
    avx2_port,
#endif
    portable_port,
};

}  // namespace tw::cpu
