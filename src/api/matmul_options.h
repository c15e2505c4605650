// The check of a matmul with any types and options, which describes it as it goes.
#pragma once

#include <optional>

#include "api/matmul_product.h"
#include "api/operands.h"
#include "core/batch_axes.h"
#include "core/general_matmul.h"

namespace tw::api {

class MatmulOptions {
 public:
  explicit MatmulOptions(const Product& product);
  MatmulOptions(const MatmulOptions&) = delete;
  MatmulOptions& operator=(const MatmulOptions&) = delete;

  [[nodiscard]] const GeneralMatmul& problem() const { return problem_; }

  // The problem with its batch. With `b_is_ones`, b's data is not read.
  [[nodiscard]] BatchAxes<GeneralMatmul> axes(bool b_is_ones) const;

  // Makes sure that another output is apart from all the tensors here.
  Tensor add_output(const tw_tensor* view, const char* name) {
    return operands_.add(view, name, Access::write);
  }

 private:
  // One operand's arguments, and where they go.
  struct Side {
    bool is_b;
    const Tensor& operand;
    int64_t lines;
    Coding& coding;
    Matrix& line_scale;
  };

  // The tensor behind a view, of whose axes the last `matrix_rank` are not the batch's.
  struct Source {
    Tensor tensor;
    int matrix_rank;
  };

  [[nodiscard]] Shape shape() const { return {shape_.shape, static_cast<size_t>(shape_.rank)}; }

  void bind(Matrix& view, const Matrix& matrix, const Tensor& tensor, int matrix_rank);
  void bind_like_out(Matrix& view, const Tensor& tensor);
  Matrix bind_lines(const Side& side, Matrix& view, const Tensor& tensor);
  Tensor add_number(const tw_tensor* view, const char* name, Access access = Access::read);
  void* add_scalar(const tw_tensor* view, const char* name, DType dtype, Access access);
  Tensor add_matrices(const Tensor& tensor, const tw_tensor* view, int indirect_bit, Access access,
                      const Tensor* replaced = nullptr);

  void check_matrices();
  void check_positions(const Side& side, const tw_tensor* view, const char* name);
  void check_scales(const Side& side, const tw_tensor* scale_view, const tw_tensor* zero_view);
  void choose_types();
  void check_activation();
  void check_rare_steps();
  void check_groups();

  const Product& product_;
  const tw_matmul_args& args_;
  const tw_tensor shape_;  // of the product
  const Tensor out_;
  Operands operands_;
  GeneralMatmul problem_;
  std::array<std::optional<Source>, std::tuple_size_v<decltype(problem_.views())>> sources_;
  std::array<tw_tensor, 4> lists_ = {};  // of addresses, by the bits of tw_indirect
};

}  // namespace tw::api
