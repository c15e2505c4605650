// The descriptor of a matmul with any types and options. The commonest calls never make one.
#pragma once

#include "common/coding.h"
#include "common/groups.h"
#include "common/whole_epilogue.h"
#include "core/matmul.h"

namespace tw {

// The values are those of tw_matmul_precision.
enum class MatmulPrecision : int32_t { full, tf32, fast_fp8 };

// `activation` is a tw_activation, with the arguments p and q.
Curve curve_of(int32_t activation, double p = 1, double q = 1);

// Here a and b are as they are stored, and k counts their values. With groups or lists of
// addresses, the batch has only its inner axis, which numbers them. Groups have a positive k.
struct GeneralMatmul : Matmul {
  DType multiplied = DType::f32;  // holds the values of both operands: f64, f32, f16, bf16 or i8
  MatmulPrecision precision = MatmulPrecision::full;
  Coding a_coding;
  Coding b_coding;
  RareSteps rare;
  bool has_rare_activation = false;  // else the epilogue's own is the same as rare.curve
  Groups groups;

  static GeneralMatmul of(const Matmul& problem);

  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): templates take either type.
  static constexpr int first_view_of_b = 10;
  std::array<Matrix*, 15> views();
  [[nodiscard]] bool can_join_rows() const;

  // Not for groups, nor for a packed b.
  [[nodiscard]] GeneralMatmul transposed() const;
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)

  // Whether an Epilogue with a Matmul's types says all there is to do, but for these scales.
  [[nodiscard]] bool is_basic_but_for_line_scales() const;
  [[nodiscard]] bool has_line_scales() const {
    return rare.row_scale.data != nullptr || rare.column_scale.data != nullptr;
  }
};

}  // namespace tw
