// How a matmul's operands and epilogue are described, to host code and device code alike.
#pragma once

#include "common/activations.h"
#include "common/formats.h"

namespace tw {

// A batch of matrices has two axes, so that one of them can broadcast while the other does not.
struct Batch {
  int64_t outer = 1;
  int64_t inner = 1;
};

// A strided view of a batch of matrices. Strides count elements; any may be zero or negative.
struct Matrix {
  void* data = nullptr;
  DType dtype = DType::f32;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
  int64_t outer_stride = 0;
  int64_t inner_stride = 0;

  [[nodiscard]] TW_INLINE int64_t offset(int64_t outer, int64_t inner, int64_t row,
                                         int64_t column) const {
    return outer * outer_stride + inner * inner_stride + row * row_stride + column * column_stride;
  }

  [[nodiscard]] TW_INLINE Matrix transposed() const {
    return {data, dtype, column_stride, row_stride, outer_stride, inner_stride};
  }
};

// What turns sums into outputs: out = activation(alpha * sum + beta * c + bias).
// It is worked in f32, or in f64 for an i32 output.
struct Epilogue {
  Matrix out;
  Matrix c;     // data is null if there is none or beta is 0; may be the very view that `out` is
  Matrix bias;  // data is null if there is none; a vector is a matrix with a stride of 0
  double alpha = 1;
  double beta = 0;
  Activation activation = Activation::none;

  // Whether it has at most alpha and a bias that all rows share.
  [[nodiscard]] TW_INLINE bool only_scales_and_shifts() const {
    return c.data == nullptr && bias.row_stride == 0 && activation == Activation::none;
  }

  // Whether the sums are only to be converted and stored.
  [[nodiscard]] TW_INLINE bool is_plain() const {
    return alpha == 1 && c.data == nullptr && bias.data == nullptr &&
           activation == Activation::none;
  }

  [[nodiscard]] TW_INLINE Epilogue transposed() const {
    return {out.transposed(), c.transposed(), bias.transposed(), alpha, beta, activation};
  }
};

}  // namespace tw
