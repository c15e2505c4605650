// Attention's loops, once their kernels are chosen. One that fails has written nothing.
#pragma once

#include <string_view>

#include "common/attention.h"
#include "cpu/kernels.h"

namespace tw::cpu {

// Returns the name of the loop that it took.
std::string_view run_forward(const Kernels& kernels, const Attention& problem);

void run_backward(const Kernels& kernels, const AttentionBackward& problem);

void run_merge(const Kernels& kernels, const AttentionMerge& problem);

}  // namespace tw::cpu
