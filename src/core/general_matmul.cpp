#include "core/general_matmul.h"

#include <limits>

#include "tilewright/matmul.h"

namespace tw {

Curve curve_of(int32_t activation, double p, double q) {
  using enum Curve::Family;
  const auto gelu_tanh_times = [](double factor) {
    return Curve{.family = gate, .r = gelu_cubic, .p = gelu_linear, .q = factor};
  };
  switch (activation) {
    case TW_ACTIVATION_RELU:
      return {.family = clamp, .p = 0, .q = std::numeric_limits<double>::infinity()};
    case TW_ACTIVATION_GELU:
      return {.family = gelu};
    case TW_ACTIVATION_GELU_TANH:
      return gelu_tanh_times(1);
    case TW_ACTIVATION_SILU:
      return {.family = gate, .p = 1, .q = 1};
    case TW_ACTIVATION_ABS:
      return {.family = ramp, .p = -1};
    case TW_ACTIVATION_LEAKY_RELU:
      return {.family = ramp, .p = p};
    case TW_ACTIVATION_CLIPPED_RELU:
      return {.family = clipped, .p = p, .q = q};
    case TW_ACTIVATION_CLAMP:
      return {.family = clamp, .p = p, .q = q};
    case TW_ACTIVATION_SIGMOID:
      return {.family = sigmoid};
    case TW_ACTIVATION_TANH:
      return {.family = tanh, .p = p, .q = q};
    case TW_ACTIVATION_SCALED_GELU:
      return gelu_tanh_times(p);
    case TW_ACTIVATION_SWISH:
      return {.family = gate, .p = p, .q = 1};
    default:
      return {};
  }
}

GeneralMatmul GeneralMatmul::of(const Matmul& problem) {
  GeneralMatmul general;
  static_cast<Matmul&>(general) = problem;
  general.multiplied = problem.a.dtype;
  general.rare.curve = curve_of(static_cast<int32_t>(problem.epilogue.activation));
  return general;
}

std::array<Matrix*, 15> GeneralMatmul::views() {
  // clang-format off
  return {&a, &a_coding.scales.values, &a_coding.zeros, &a_coding.positions,
          &epilogue.out, &epilogue.c, &epilogue.bias,
          &rare.row_scale, &rare.scale, &rare.pre_activation,
          &b, &b_coding.scales.values, &b_coding.zeros, &b_coding.positions, &rare.column_scale};
  // clang-format on
}

bool GeneralMatmul::can_join_rows() const {
  const bool is_indirect =
      a_coding.is_indirect || b_coding.is_indirect || rare.c_is_indirect || rare.out_is_indirect;
  return (a_coding.scales.values.data == nullptr || a_coding.scales.line_shift == 0) &&
         groups.sizes == nullptr && !is_indirect;
}

GeneralMatmul GeneralMatmul::transposed() const {
  GeneralMatmul turned = *this;
  static_cast<Matmul&>(turned) = Matmul::transposed();
  turned.a_coding = b_coding;
  turned.b_coding = a_coding;
  turned.rare = rare.transposed();
  return turned;
}

bool GeneralMatmul::is_basic_but_for_line_scales() const {
  const auto is_basic = [](const Matrix& term) { return term.dtype <= DType::i32; };
  return is_basic(epilogue.c) && is_basic(epilogue.bias) && multiplied != DType::f64 &&
         rare.scale.data == nullptr && rare.pre_activation.data == nullptr &&
         rare.scale_c == nullptr && rare.scale_out == nullptr && rare.amax == nullptr &&
         rare.rounding.seed == nullptr && !has_rare_activation && !rare.c_is_indirect &&
         !rare.out_is_indirect;
}

}  // namespace tw
