// What the C functions of weights and linear layers share.
#pragma once

#include "api/boundary.h"
#include "core/tensor.h"
#include "tilewright/linear.h"

struct tw_weights {
  tw_device device;
  std::unique_ptr<tw::PackedWeights> packed;
};

namespace tw::api {

inline void require_depth(int64_t k, const WeightType& type) {
  require_range(k, "k", 1, TW_MAX_LINEAR_SIZE);
  if (k % type.block_size != 0) {
    fail(TW_ERROR_ARGUMENT, "k is {}; expected a multiple of {}, the size of a {} block", k,
         type.block_size, type.name);
  }
}

// `axes` says in the message what is expected.
inline void require_rank(const Tensor& tensor, int rank, const char* axes) {
  if (tensor.rank() != rank || tensor.shape()[0] > TW_MAX_LINEAR_SIZE) {
    fail(TW_ERROR_ARGUMENT, "{} has shape {}; expected {}, with a first size of at most {}",
         tensor.name(), shape_text(tensor.shape()), axes, TW_MAX_LINEAR_SIZE);
  }
}

inline Matrix float_matrix(const Tensor& tensor, int64_t rows, int64_t columns) {
  tensor.require_float();
  tensor.require_shape(std::array{rows, columns});
  return {tensor.data(), tensor.dtype(), tensor.stride_from_end(1), tensor.stride_from_end(0)};
}

inline int64_t count_rows(const Tensor& x) {
  require_rank(x, 2, "[M, K]");
  return x.shape()[0];
}

}  // namespace tw::api
