// Convolution's definition, one element at a time, so that a large result can be sampled.
//
// The arguments are valid and in host memory. Their outputs are not used.
#pragma once

#include "reference/matmul.h"
#include "tilewright/conv.h"

namespace tw::reference {

// The terms of one element. A bias is one of them.
struct ConvElement {
  Products products;
  int64_t terms = 0;
};

ConvElement conv_out(const tw_conv_args& args, const Index& index);
ConvElement conv_d_x(const tw_conv_backward_args& args, const Index& index);
ConvElement conv_d_weight(const tw_conv_backward_args& args, const Index& index);
ConvElement conv_d_bias(const tw_conv_backward_args& args, const Index& index);

}  // namespace tw::reference
