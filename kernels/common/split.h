// The range of f32 values that are multiplied as three bf16 parts.
#pragma once

namespace tw {

// Values are first multiplied by this. That lifts the last bit of every f32 into bf16's range, and
// keeps the tensor cores' sums clear of the subnormals, where they would truncate them.
constexpr float split_factor = 0x1p16F;

// Below this, 64 products of lifted values cannot overflow.
constexpr float split_limit = 0x1p60F;

}  // namespace tw
