// The one check of attention's arguments, which the forward and backward passes share.
#pragma once

#include "api/operands.h"
#include "common/attention.h"
#include "tilewright/attention.h"

namespace tw::api {

// Fails unless `tensor` is [B, H, S, D], of a float type and within attention's limits.
void require_heads(const Tensor& tensor);

// The shape of out, for a q and a v that passed require_heads(). That of lse is its first three.
std::array<int64_t, 4> attention_output_shape(const Tensor& q, const Tensor& v);

// `results` is what the call does with out and lse. Unlike a back end's, the problem that comes
// back may have a size of 0.
Attention check_attention(const tw_attention_args& args, Access results, Operands& operands);

}  // namespace tw::api
