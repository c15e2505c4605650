// Convolution on the CPU. It runs matmul's micro-kernels over patches of x: see patch.h.
#pragma once

#include "core/backend.h"
#include "core/conv.h"

namespace tw::cpu {

const char* conv(const Context& context, std::span<const Conv> problems);

}  // namespace tw::cpu
