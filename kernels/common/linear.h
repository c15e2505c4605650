// The descriptor of a linear layer, in the parts that host code and device code both read.
#pragma once

#include "common/matrix.h"

namespace tw {

enum class Norm : int32_t { none, rms, layer };

// What is done to a row of x before it meets the weights.
struct LinearInput {
  Matrix x;
  Norm norm = Norm::none;
  float epsilon = 0;
  const float* norm_weight = nullptr;  // each may be null
  const float* norm_bias = nullptr;
};

// A run of heads in a KV cache. Strides count elements.
struct HeadCache {
  void* data = nullptr;
  DType dtype = DType::f32;
  int32_t columns = 0;  // of all its heads; 0 if there is no such cache
  int64_t places = 0;
  int64_t head_stride = 0;
  int64_t place_stride = 0;
  int64_t column_stride = 0;
};

// The columns of y go to `out`, `keys` and `values` in turn. The first two are turned in pairs.
struct LinearRope {
  const int32_t* positions = nullptr;  // null if there is no RoPE
  const float* frequencies = nullptr;
  int32_t frequency_count = 0;
  int32_t head_size = 0;
  int32_t query_columns = 0;
  float magnitude = 1;
  HeadCache keys;
  HeadCache values;
};

// What turns sums into outputs: see tw_linear_args.
struct LinearOutput {
  Matrix out;
  Matrix residual;  // data is null if there is none; may be the very view that `out` is
  const float* bias = nullptr;
  Activation activation = Activation::none;
  bool is_gated = false;
  LinearRope rope;
};

}  // namespace tw
