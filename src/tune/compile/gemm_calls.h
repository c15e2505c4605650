// The usual calls of tw_matmul.
#pragma once

#include <string>

#include "tilewright/device.h"

namespace tw::tune {

// A is row-major, and B either way. Odd sizes bring in the copies of unaligned operands.
void call_gemm(tw_device device, const std::string& type);

// Each option that has kernels of its own, on a product large enough for the largest tile.
void call_gemm_options(tw_device device, const std::string& type);

}  // namespace tw::tune
