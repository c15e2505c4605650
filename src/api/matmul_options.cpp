#include "api/matmul_options.h"

#include <algorithm>
#include <bit>

#include "core/error.h"
#include "core/overlap.h"

namespace tw::api {
namespace {

Tensor require_number(const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  if (dtype > DType::i32 && dtype != DType::f64 && !holds_small_float(dtype)) {
    fail(TW_ERROR_TYPE, "{} has type {}; expected a float type, i8 or i32", tensor.name(),
         tensor.type().name);
  }
  return tensor;
}

StochasticRounding rounding_to(DType dtype) {
  if (dtype == DType::i8) {
    return {.fraction_bits = 23, .least_exponent = 0};
  }
  const int fraction_bits = info(dtype).precision - 1;
  const int bias =
      holds_small_float(dtype) ? small_float_format(dtype).bias : (dtype == DType::f16 ? 15 : 127);
  return {.fraction_bits = fraction_bits, .least_exponent = 1 - bias - fraction_bits};
}

}  // namespace

MatmulOptions::MatmulOptions(const Product& product)
    : product_(product),
      args_(product.args),
      shape_(product.dense_product()),
      out_(args_.out, "out"),
      operands_(product.a.device()),
      problem_(GeneralMatmul::of(product.problem())) {
  RareSteps& rare = problem_.rare;
  const Side a = {false, product.a, product.m(), problem_.a_coding, rare.row_scale};
  const Side b = {true, product.b, product.n(), problem_.b_coding, rare.column_scale};
  check_positions(a, args_.positions_a, "positions_a");
  check_positions(b, args_.positions_b, "positions_b");
  check_scales(a, args_.scale_a, args_.zero_a);
  check_scales(b, args_.scale_b, args_.zero_b);
  choose_types();
  product.require_output(out_, info(problem_.multiplied).sum);
  check_matrices();
  check_activation();
  check_rare_steps();
  check_groups();
}

void MatmulOptions::bind(Matrix& view, const Matrix& matrix, const Tensor& tensor,
                         int matrix_rank) {
  const auto views = problem_.views();
  view = matrix;
  sources_.at(std::ranges::find(views, &view) - views.begin()) = {tensor, matrix_rank};
}

void MatmulOptions::bind_like_out(Matrix& view, const Tensor& tensor) {
  tensor.require_broadcasts_to(shape(), "out's");
  bind(view, product_.output_matrix(tensor), tensor, product_.matrix_rank());
}

Tensor MatmulOptions::add_number(const tw_tensor* view, const char* name, Access access) {
  return require_number(operands_.add(view, name, access));
}

void* MatmulOptions::add_scalar(const tw_tensor* view, const char* name, DType dtype,
                                Access access) {
  if (view == nullptr) {
    return nullptr;
  }
  const Tensor tensor = operands_.add(view, name, access);
  tensor.require_type(dtype);
  if (std::ranges::count(tensor.shape(), 1) != tensor.rank()) {
    fail(TW_ERROR_ARGUMENT, "{} has shape {}; expected one element", name,
         shape_text(tensor.shape()));
  }
  return tensor.data();
}

// Returns what lies at the tensor's data: itself, or a list of addresses.
Tensor MatmulOptions::add_matrices(const Tensor& tensor, const tw_tensor* view, int indirect_bit,
                                   Access access, const Tensor* replaced) {
  if ((args_.indirect & indirect_bit) == 0) {
    return operands_.add(view, tensor.name(), access, replaced);
  }
  if (tensor.rank() != 3 || shape_.rank != 3 || tensor.shape()[0] != shape_.shape[0]) {
    fail(TW_ERROR_ARGUMENT, "{} is indirect, with shape {}; expected 3 axes, and the batch of {}",
         tensor.name(), shape_text(tensor.shape()), shape_text(shape()));
  }
  if (access == Access::write) {
    tw_tensor one = *view;
    one.shape[0] = 1;
    require_distinct_elements(Tensor(&one, tensor.name()));
  }
  tw_tensor& list = lists_.at(std::countr_zero<unsigned>(indirect_bit));
  list = dense_tensor(view->data, DType::i64, view->device, tensor.shape().first(1));
  return operands_.add(&list, tensor.name());
}

void MatmulOptions::check_matrices() {
  if (args_.indirect >= uint64_t{2} * TW_INDIRECT_OUT) {
    fail(TW_ERROR_ARGUMENT, "indirect is {}; expected bits of tw_indirect", args_.indirect);
  }
  Epilogue& epilogue = problem_.epilogue;
  add_matrices(product_.a, args_.a, TW_INDIRECT_A, Access::read);
  bind(problem_.a, problem_.a, product_.a, 2);
  if (args_.packed_b == nullptr || (args_.indirect & TW_INDIRECT_B) != 0) {
    add_matrices(product_.b, args_.b, TW_INDIRECT_B, Access::read);
  }
  bind(problem_.b, problem_.b, product_.b, 2);
  std::optional<Tensor> c;
  if (args_.c != nullptr) {
    const Tensor tensor = require_number(Tensor(args_.c, "c"));
    c = add_matrices(tensor, args_.c, TW_INDIRECT_C, Access::read);
    bind_like_out(epilogue.c, tensor);
  }
  if (args_.beta == 0) {
    epilogue.c = {};
  }
  add_matrices(out_, args_.out, TW_INDIRECT_OUT, Access::write, c ? &*c : nullptr);
  bind_like_out(epilogue.out, out_);
  if (args_.bias != nullptr) {
    bind_like_out(epilogue.bias, add_number(args_.bias, "bias"));
  }
  problem_.a_coding.is_indirect = (args_.indirect & TW_INDIRECT_A) != 0 && problem_.k > 0;
  problem_.b_coding.is_indirect = (args_.indirect & TW_INDIRECT_B) != 0 && problem_.k > 0;
  problem_.rare.c_is_indirect = (args_.indirect & TW_INDIRECT_C) != 0 && args_.beta != 0;
  problem_.rare.out_is_indirect = (args_.indirect & TW_INDIRECT_OUT) != 0;
}

void MatmulOptions::check_activation() {
  if (args_.activation < TW_ACTIVATION_NONE || args_.activation > TW_ACTIVATION_SWISH) {
    fail(TW_ERROR_ARGUMENT, "activation is {}; expected a tw_activation", args_.activation);
  }
  RareSteps& rare = problem_.rare;
  rare.curve =
      curve_of(args_.activation, args_.activation_arguments[0], args_.activation_arguments[1]);
  if (out_.dtype() == DType::f64 && !rare.curve.is_piecewise_linear()) {
    fail(TW_ERROR_TYPE, "out has type f64; expected a narrower type for a smooth activation");
  }
  if (args_.activation == TW_ACTIVATION_CLAMP && rare.curve.p > rare.curve.q) {
    fail(TW_ERROR_ARGUMENT,
         "activation_arguments are {} and {}; expected a clamp's lower end first", rare.curve.p,
         rare.curve.q);
  }
  problem_.has_rare_activation =
      args_.activation > (out_.dtype() == DType::i32 ? TW_ACTIVATION_RELU : TW_ACTIVATION_SILU);
  problem_.epilogue.activation = Activation{problem_.has_rare_activation ? 0 : args_.activation};
  rare.is_gradient = args_.is_gradient != 0;
  if (args_.pre_activation != nullptr || rare.is_gradient) {
    const Tensor saved = add_number(args_.pre_activation, "pre_activation",
                                    rare.is_gradient ? Access::read : Access::write);
    saved.require_shape(out_.shape());
    bind_like_out(rare.pre_activation, saved);
  }
}

void MatmulOptions::check_rare_steps() {
  RareSteps& rare = problem_.rare;
  if (args_.scale != nullptr) {
    bind_like_out(rare.scale, add_number(args_.scale, "scale"));
  }
  const auto add_float = [&](const tw_tensor* view, const char* name, Access access) {
    return static_cast<float*>(add_scalar(view, name, DType::f32, access));
  };
  rare.scale_c = add_float(args_.scale_c, "scale_c", Access::read);
  rare.scale_out = add_float(args_.scale_out, "scale_out", Access::read);
  rare.amax = add_float(args_.amax, "amax", Access::write);
  if (args_.rounding_seed != nullptr) {
    if (out_.type().size > 2) {
      fail(TW_ERROR_TYPE, "out has type {}; expected at most 16 bits for stochastic rounding",
           out_.type().name);
    }
    rare.rounding = rounding_to(out_.dtype());
    rare.rounding.seed = static_cast<const int64_t*>(
        add_scalar(args_.rounding_seed, "rounding_seed", DType::i64, Access::read));
  }
}

void MatmulOptions::check_groups() {
  const bool are_ends = args_.group_ends != nullptr;
  if (!are_ends && args_.group_rows == nullptr) {
    return;
  }
  if ((are_ends && args_.group_rows != nullptr) || args_.bias_gradient != nullptr) {
    fail(TW_ERROR_ARGUMENT,
         "two of group_ends, group_rows and bias_gradient are given; expected one");
  }
  if (product_.batch_rank != 1 || product_.matrix_rank() != 2 || product_.k == 0) {
    fail(TW_ERROR_ARGUMENT,
         "a has shape {} and b has shape {}; expected G groups of matrices, "
         "and a K of 1 or more",
         shape_text(product_.a.shape()), shape_text(product_.b.shape()));
  }
  const Tensor sizes =
      operands_.add(are_ends ? args_.group_ends : args_.group_rows,
                    are_ends ? "group_ends" : "group_rows", DType::i32, shape().first(1));
  problem_.groups = {static_cast<const int32_t*>(sizes.data()), sizes.stride_from_end(0), are_ends};
}

BatchAxes<GeneralMatmul> MatmulOptions::axes(bool b_is_ones) const {
  GeneralMatmul problem = problem_;
  problem.b_coding.is_all_ones = b_is_ones;
  const auto views = problem.views();
  const auto is_list = [&](const Matrix* view) {
    return std::ranges::any_of(lists_,
                               [&](const tw_tensor& list) { return list.data == view->data; });
  };
  BatchAxes axes(problem);
  for (int index = 0; index < product_.batch_rank; ++index) {
    BatchAxes<GeneralMatmul>::Axis axis = {shape_.shape[product_.batch_rank - 1 - index], {}};
    for (size_t view = 0; view < views.size(); ++view) {
      const std::optional<Source>& source = sources_[view];
      if (source && views[view]->data != nullptr && !is_list(views[view])) {
        axis.strides[view] = source->tensor.stride_from_end(source->matrix_rank + index);
      }
    }
    axes.add(axis);
  }
  return axes;
}

}  // namespace tw::api
