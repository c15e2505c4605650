// The part of MatmulOptions that says how the operands' elements become values.
#include <algorithm>

#include "api/matmul_options.h"
#include "core/error.h"

namespace tw::api {
namespace {

// The blocks' side as a shift, if `count` of them cover `size`. Only one power of two can do that.
std::optional<int> block_shift(int64_t size, int64_t count) {
  if (count == 1 || count + size == 0) {
    return BlockScales::whole_axis;
  }
  for (int shift = 0; shift < BlockScales::whole_axis; ++shift) {
    if (divide_up(size, int64_t{1} << shift) == count) {
      return shift;
    }
  }
  return std::nullopt;
}

// Whether bf16 holds a narrow operand's values exactly.
bool fits_bf16(const Matrix& operand, const Coding& coding) {
  const Matrix& scales = coding.scales.values;
  if (scales.data == nullptr || (scales.dtype == DType::e8m0 && coding.zeros.data == nullptr)) {
    return true;
  }
  const auto is_tiny_float = [](DType dtype) {
    return info(dtype).is_any_float() && info(dtype).precision <= 4;
  };
  return is_tiny_float(operand.dtype) && is_tiny_float(scales.dtype) &&
         coding.zeros.data == nullptr;
}

}  // namespace

// For a tensor that goes with an operand. Returns it as lines along K.
Matrix MatmulOptions::bind_lines(const Side& side, Matrix& view, const Tensor& tensor) {
  const Shape batch = shape().first(product_.batch_rank);
  const Shape own = tensor.shape().first(std::max(tensor.rank() - 2, 0));
  const auto fits = [](int64_t size, int64_t wanted) { return size == 1 || size == wanted; };
  if (own.size() > batch.size() || !std::ranges::equal(own, batch.last(own.size()), fits)) {
    fail(TW_ERROR_ARGUMENT, "{} has shape {}; expected a batch that broadcasts to {}",
         tensor.name(), shape_text(tensor.shape()), shape_text(batch));
  }
  const Matrix matrix = operand_matrix(tensor);
  bind(view, side.is_b || tensor.rank() == 1 ? matrix.transposed() : matrix, tensor, 2);
  return view;
}

void MatmulOptions::check_positions(const Side& side, const tw_tensor* view, const char* name) {
  if (view == nullptr) {
    return;
  }
  const Tensor positions = operands_.add(view, name);
  positions.require_type(DType::u8);
  std::array expected = {side.lines, divide_up(product_.k, coded_run)};
  if (side.is_b) {
    std::ranges::reverse(expected);
  }
  if (positions.rank() < 2 || !std::ranges::equal(positions.shape().last(2), expected)) {
    fail(TW_ERROR_ARGUMENT, "{} has shape {}; expected one that ends in {}", name,
         shape_text(positions.shape()), shape_text(expected));
  }
  bind_lines(side, side.coding.positions, positions);
}

void MatmulOptions::check_scales(const Side& side, const tw_tensor* scale_view,
                                 const tw_tensor* zero_view) {
  if (scale_view == nullptr && zero_view == nullptr) {
    return;
  }
  if (scale_view == nullptr) {
    fail(TW_ERROR_ARGUMENT, "zero_{0} is given without scale_{0}; expected both",
         side.operand.name());
  }
  const Tensor scale = add_number(scale_view, side.is_b ? "scale_b" : "scale_a");
  const int line_axis = side.is_b || scale.rank() == 1 ? 0 : 1;
  const auto line_shift = block_shift(side.lines, scale.size_from_end(line_axis));
  const auto depth_shift = block_shift(product_.k, scale.size_from_end(1 - line_axis));
  const bool is_short_vector =
      scale.rank() == 1 && scale.shape()[0] > 1 && scale.shape()[0] != side.lines;
  if (!line_shift || !depth_shift || is_short_vector || int64_t{1} << *depth_shift < coded_run) {
    fail(TW_ERROR_ARGUMENT,
         "{} has shape {} and {} has shape {}; expected a scale for each line, or a matrix of them "
         "for blocks whose sides are "
         "powers of two, and at least {} along K",
         scale.name(), shape_text(scale.shape()), side.operand.name(),
         shape_text(side.operand.shape()), coded_run);
  }
  if (scale.is_empty()) {
    return;  // and so is the operand
  }
  // A scale that a whole line shares comes out of the sum, and so costs next to nothing.
  if (*depth_shift == BlockScales::whole_axis && *line_shift % BlockScales::whole_axis == 0 &&
      zero_view == nullptr) {
    const Matrix lines = bind_lines(side, side.line_scale, scale);
    side.line_scale = side.is_b ? lines.transposed() : lines;
    return;
  }
  bind_lines(side, side.coding.scales.values, scale);
  side.coding.scales.line_shift = *line_shift;
  side.coding.scales.depth_shift = *depth_shift;
  if (zero_view != nullptr) {
    const Tensor zero = add_number(zero_view, side.is_b ? "zero_b" : "zero_a");
    zero.require_shape(scale.shape());
    bind_lines(side, side.coding.zeros, zero);
  }
}

void MatmulOptions::choose_types() {
  GeneralMatmul& problem = problem_;
  const bool has_blocks = problem.a_coding.scales.values.data != nullptr ||
                          problem.b_coding.scales.values.data != nullptr;
  const DType wider = info(problem.a.dtype).size == 1 ? problem.b.dtype : problem.a.dtype;
  if (info(wider).size > 1) {
    problem.multiplied = wider;
  } else if (problem.a.dtype == DType::i8 && problem.b.dtype == DType::i8 && !has_blocks &&
             !product_.outgrows_i32(out_)) {
    problem.multiplied = DType::i8;
  } else {
    const bool fits =
        fits_bf16(problem.a, problem.a_coding) && fits_bf16(problem.b, problem.b_coding);
    problem.multiplied = fits ? DType::bf16 : DType::f32;
  }
  const bool is_in_panels =
      args_.packed_b != nullptr && (product_.b.type().is_float() || problem.b.dtype == DType::i8);
  if (is_in_panels && (problem.multiplied != problem.b.dtype || !problem.b_coding.is_plain())) {
    fail(TW_ERROR_TYPE,
         "packed_b has type {}; expected a plain b if it is to be converted, "
         "sparse, scaled by blocks, or summed past the range of i32",
         product_.b.type().name);
  }
  if (args_.precision < TW_MATMUL_FULL || args_.precision > TW_MATMUL_FAST_FP8) {
    fail(TW_ERROR_ARGUMENT, "precision is {}; expected a tw_matmul_precision", args_.precision);
  }
  problem.precision = MatmulPrecision{args_.precision};
}

}  // namespace tw::api
