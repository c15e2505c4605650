// Attention's loops, once their kernels are chosen. One that fails has written nothing.
#pragma once

#include "common/attention.h"
#include "cpu/kernels.h"

namespace tw::cpu {

// Returns whether it streamed the keys, as it does for few queries if it may.
bool run_forward(const Kernels& kernels, const Attention& problem, bool may_stream);

void run_backward(const Kernels& kernels, const AttentionBackward& problem);

void run_merge(const Kernels& kernels, const AttentionMerge& problem);

}  // namespace tw::cpu
