// The checked operands of a @ b, the types that follow from theirs, and the shape of the product.
#pragma once

#include <memory>

#include "core/matmul.h"
#include "core/tensor.h"
#include "tilewright/matmul.h"

struct tw_packed {
  tw_tensor description;  // the type, device and shape of the matrix; its strides are 0
  std::unique_ptr<tw::PackedMatrix> matrix;
};

namespace tw::api {

void require_operand(const Tensor& operand);

// The last two axes of an operand. A vector is a row.
Matrix operand_matrix(const Tensor& operand);

struct Product {
  const tw_matmul_args& args;
  Tensor a;
  Tensor b;
  bool has_rows;     // a is not a vector
  bool has_columns;  // b is not a vector
  int batch_rank;
  int64_t k;  // values, of which an operand may store half as many elements

  explicit Product(const tw_matmul_args& arguments);

  [[nodiscard]] int64_t m() const { return a.size_from_end(1); }
  [[nodiscard]] int64_t n() const { return has_columns ? b.size_from_end(0) : 1; }
  [[nodiscard]] int matrix_rank() const { return (has_rows ? 1 : 0) + (has_columns ? 1 : 0); }

  // With group_ends this has an axis for the groups, which out has not.
  [[nodiscard]] tw_tensor dense_product() const;
  [[nodiscard]] tw_tensor dense_output() const;

  // Checks out's shape and type, given the type that products are added up in.
  void require_output(const Tensor& out, DType sum) const;

  // Whether sums of i8 products could wrap in i32, although `out` would hold them.
  [[nodiscard]] bool outgrows_i32(const Tensor& out) const {
    return a.dtype() == DType::i8 && k >= 1 << 17 && out.dtype() != DType::i32;
  }

  [[nodiscard]] Matrix b_matrix() const {
    return has_columns ? operand_matrix(b) : operand_matrix(b).transposed();
  }

  // The last axes of out, or of a tensor that broadcasts to it.
  [[nodiscard]] Matrix output_matrix(const Tensor& tensor) const {
    return {.data = tensor.data(),
            .dtype = tensor.dtype(),
            .row_stride = has_rows ? tensor.stride_from_end(has_columns ? 1 : 0) : 0,
            .column_stride = has_columns ? tensor.stride_from_end(0) : 0};
  }

  // With no batch yet, and of the epilogue only its numbers.
  [[nodiscard]] Matmul problem() const;
};

}  // namespace tw::api
