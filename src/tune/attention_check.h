// Comparing attention's outputs with the reference.
#pragma once

#include "tune/attention_trial.h"

namespace tw::tune {

// The relative error that 8-bit attention may have, in the Euclidean norm.
inline constexpr double eight_bit_error = 3.9e-2;

// Checks the host's twins of a trial's outputs, as AttentionTrial::check() describes.
Verdict check_attention(const AttentionTrial& trial, int64_t products);

}  // namespace tw::tune
