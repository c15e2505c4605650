#include "tune/matmul_tolerance.h"

#include <algorithm>
#include <cmath>

#include "core/general_matmul.h"

namespace tw::tune {
namespace {

constexpr double f64_rounding = 0x1p-53;

bool is_ocp_fp8(DType dtype) {
  return dtype == DType::e4m3 || dtype == DType::e5m2;
}

// Whether the library applies this scale to the operand's elements, and not to the sums.
bool has_blocks(const std::optional<Addend>& scale, bool is_b, const MatmulCase& problem) {
  if (!scale || scale->shape.size() < 2) {
    return scale && problem.has_zeros;
  }
  const int64_t lines = scale->shape.rbegin()[is_b ? 0 : 1];
  return problem.has_zeros || scale->shape.rbegin()[is_b ? 1 : 0] > 1 ||
         (lines > 1 && lines < (is_b ? problem.n : problem.m));
}

}  // namespace

double MatmulTolerance::rounding() const {
  const DType out = problem_.output_type();
  const bool is_smooth = !curve_of(problem_.activation).is_piecewise_linear();
  return (out == DType::i32 && !is_smooth) || out == DType::f64 ? f64_rounding : f32_rounding;
}

// The error of each product, as a share of its size.
double MatmulTolerance::of_products() const {
  const DType a = problem_.dtype;
  const DType wider = info(a).size == 1 ? problem_.b_type() : a;
  double error = problem_.precision == TW_MATMUL_TF32 ? 0x1p-10 : 0;
  for (const bool is_b : {false, true}) {
    if (has_blocks(is_b ? problem_.scale_b : problem_.scale_a, is_b, problem_)) {
      error += 2 * (info(wider).size > 1 ? std::exp2(-info(wider).precision) : f32_rounding);
    }
  }
  // Hopper cuts FP8 products off 13 bits below the largest sum so far, which is over 128 of K.
  if (device_.kind == TW_CUDA && is_ocp_fp8(a) && is_ocp_fp8(problem_.b_type())) {
    const bool is_fast = problem_.precision == TW_MATMUL_FAST_FP8;
    error += 0x1p-10 * (is_fast ? std::max(1.0, static_cast<double>(problem_.k) / 256) : 1);
  }
  return error;
}

// Each addition errs by a fraction of the partial sum. The errors may all point one way, because
// tensor cores truncate, so they are taken to grow with K and not with its root. In whatever order
// the products are added, partial sums stay within the total plus three deviations of a random
// walk. For normal data at K = 4096 this comes to a twentieth of a typical product.
// Arm's bf16 instructions round to odd, which errs twice as much, but add to the sum half as often.
double MatmulTolerance::of_sum(const reference::Products& products) const {
  const bool is_scaled = problem_.scale_a || problem_.scale_b;
  const bool has_blocks_anywhere =
      has_blocks(problem_.scale_a, false, problem_) || has_blocks(problem_.scale_b, true, problem_);
  const bool is_integer = problem_.dtype == DType::i8 && problem_.b_type() == DType::i8 &&
                          !has_blocks_anywhere &&
                          (problem_.k < 1 << 17 || problem_.output_type() == DType::i32);
  const bool is_exact = problem_.values == Values::small_integers && !is_scaled &&
                        products.sum_of_magnitudes * f32_rounding < 1;
  if (is_exact || is_integer) {
    // The reference rounds each scaled product.
    return is_scaled ? 4 * f64_rounding * problem_.k * products.sum_of_magnitudes : 0;
  }
  // In f64 the reference errs as much as the kernel.
  const double addition = problem_.dtype == DType::f64 ? 2 * f64_rounding : f32_rounding;
  const double partial_sum = std::abs(products.sum) + 3 * std::sqrt(products.sum_of_squares);
  return ((static_cast<double>(problem_.k) / 2 + 8) * addition + of_products()) * partial_sum;
}

Expected MatmulTolerance::pre_activation(const reference::MatmulElement& element) const {
  // Converting alpha and the sum, multiplying them and two additions each round once. So does each
  // scale.
  const std::array scales = {args_.scale_a, args_.scale_b, args_.scale, args_.scale_c};
  const auto roundings = static_cast<double>(5 + std::ranges::count_if(scales, std::identity{}));
  return {element.pre_activation, std::abs(element.factor) * of_sum(element.products) +
                                      roundings * rounding() * element.terms_magnitude};
}

Expected MatmulTolerance::activated(const reference::MatmulElement& element) const {
  double tolerance = pre_activation(element).tolerance;
  const auto [p, q] = problem_.activation_arguments;
  if (problem_.activation > TW_ACTIVATION_RELU) {
    // But for their arguments, their slopes stay under 1.13, and each is x times a factor from 0 to
    // 1 that a dozen steps give. A slope takes twice as many, and the sigmoid is not 0 at 0.
    const double stretch = std::max(1.0, std::abs(p)) * std::max(1.0, std::abs(q));
    const double size =
        element.terms_magnitude * (problem_.is_gradient ? 2 : 1) +
        (problem_.activation > TW_ACTIVATION_SILU ? std::abs(element.activated) : 0);
    const bool may_jump = problem_.activation == TW_ACTIVATION_CLIPPED_RELU &&
                          std::abs(element.pre_activation - p) <= tolerance;
    tolerance =
        stretch * (1.13 * tolerance + 12 * rounding() * size) + (may_jump ? std::abs(p) : 0);
  }
  return {element.activated, tolerance};
}

Expected MatmulTolerance::out(const reference::MatmulElement& element) const {
  double tolerance = activated(element).tolerance;
  if (args_.scale_out != nullptr) {
    tolerance = tolerance * std::abs(reference::load(*args_.scale_out, {})) +
                rounding() * std::abs(element.value);
  }
  if (problem_.rounds_stochastically) {
    // Half a gap more reaches the neighbour on either side.
    const DType dtype = problem_.output_type();
    const double least_gap = with_any_type(dtype, []<class T>(T) {
      if constexpr (sizeof(T) <= 2) {
        return widen<double>(bit_cast<T>(Choose<sizeof(T) == 1, uint8_t, uint16_t>{1}));
      }
      return 0.0;
    });
    const double gap = std::exp2(std::floor(std::log2(std::abs(element.value) + tolerance)) + 1 -
                                 info(dtype).precision);
    tolerance += std::max(dtype == DType::i8 ? 0 : gap, least_gap) / 2;
  }
  return {element.value, tolerance};
}

}  // namespace tw::tune
