// Checks that an op's output shares no memory with itself or an input.
//
// Deciding that exactly is an integer program. These checks are exact for views cut from one dense
// array by slicing an axis, and refuse what they cannot prove apart.
#pragma once

#include "core/tensor.h"

namespace tw {

void require_distinct_elements(const Tensor& output);

void require_apart(const Tensor& output, const Tensor& input);

// Whether, once `input` is broadcast, each element of `output` is that same element of `input`.
bool is_same_view(const Tensor& output, const Tensor& input);

}  // namespace tw
