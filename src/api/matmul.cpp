// Matmul's C functions. The commonest calls take a short way, where each tenth of a microsecond
// counts; all others go through MatmulOptions.
#include "tilewright/matmul.h"

#include <algorithm>
#include <optional>

#include "api/boundary.h"
#include "api/matmul_complex.h"
#include "api/matmul_options.h"
#include "core/device.h"
#include "core/overlap.h"
#include "os/per_thread.h"
#include "select/matmul_key.h"

namespace tw::api {
namespace {

template <class Problem>
void run_slices(const Call& call, BatchAxes<Problem> axes) {
  Backend& backend = backend_for(call.device);
  const int64_t slices = axes.finish();
  const char* origin = nullptr;
  for (int64_t index = 0; index < slices; ++index) {
    Problem problem = axes.slice(index);
    const char* kernel = nullptr;
    if constexpr (same_type<Problem, Matmul>) {
      kernel = backend.matmul(call.context, problem);
    } else {
      const Matrix& out = problem.epilogue.out;
      origin = index == 0 ? static_cast<char*>(out.data) : origin;
      problem.rare.rounding.first_key =
          (static_cast<char*>(out.data) - origin) / info(out.dtype).size;
      kernel = backend.general_matmul(call.context, problem);
    }
    set_last_kernel(kernel);
    if (is_logging()) {
      fmt::print(stderr, "tilewright: matmul device={} {} -> {}\n", device_name(call.device),
                 select::key_of(problem).text(), kernel);
    }
  }
}

bool has_options(const tw_matmul_args& args) {
  const std::array options = {args.scale_a,        args.scale_b,     args.zero_a,
                              args.zero_b,         args.positions_a, args.positions_b,
                              args.scale,          args.scale_c,     args.scale_out,
                              args.pre_activation, args.amax,        args.rounding_seed,
                              args.bias_gradient,  args.group_ends,  args.group_rows};
  return !std::ranges::all_of(options, std::logical_not{}) || args.is_gradient != 0 ||
         args.indirect != 0;
}

// Whether a Matmul can describe the call.
bool is_basic(const Product& product, const Tensor& out) {
  const tw_matmul_args& args = product.args;
  const auto is_basic_term = [](const tw_tensor* term) {
    return term == nullptr || term->dtype <= TW_I32;
  };
  const int32_t last_activation = out.type().is_float() ? TW_ACTIVATION_SILU : TW_ACTIVATION_RELU;
  return !has_options(args) && args.precision == TW_MATMUL_FULL &&
         args.activation >= TW_ACTIVATION_NONE && args.activation <= last_activation &&
         product.a.dtype() == product.b.dtype() && product.a.dtype() <= DType::i8 &&
         (out.type().is_float() || out.dtype() == DType::i32) && is_basic_term(args.c) &&
         is_basic_term(args.bias) && !product.outgrows_i32(out);
}

// c or bias: what the epilogue adds.
std::optional<Tensor> check_addend(const tw_tensor* view, const char* name, const Tensor& out) {
  if (view == nullptr) {
    return std::nullopt;
  }
  const Tensor addend(view, name);
  addend.require_device(out.device());
  addend.require_broadcasts_to(out.shape(), "out's");
  return addend;
}

void basic_matmul(const Call& call, const Product& product, const Tensor& out) {
  const tw_matmul_args& args = product.args;
  product.require_output(out, product.a.type().sum);
  require_distinct_elements(out);
  require_apart(out, product.a);
  if (args.packed_b == nullptr) {
    require_apart(out, product.b);
  }
  const std::optional<Tensor> c = check_addend(args.c, "c", out);
  const std::optional<Tensor> bias = check_addend(args.bias, "bias", out);
  if (c && !is_same_view(out, *c)) {
    require_apart(out, *c);
  }
  if (bias) {
    require_apart(out, *bias);
  }
  if (out.is_empty()) {
    backend_for(call.device);
    set_last_kernel("none");
    return;
  }

  const bool reads_c = c && args.beta != 0;
  Matmul problem = product.problem();
  problem.epilogue.out = product.output_matrix(out);
  problem.epilogue.c = reads_c ? product.output_matrix(*c) : Matrix{};
  problem.epilogue.bias = bias ? product.output_matrix(*bias) : Matrix{};
  problem.epilogue.activation = Activation{args.activation};
  BatchAxes axes(problem);
  for (int index = 0; index < product.batch_rank; ++index) {
    const int axis = product.matrix_rank() + index;
    axes.add({out.size_from_end(axis),
              {product.a.stride_from_end(2 + index), out.stride_from_end(axis),
               reads_c ? c->stride_from_end(axis) : 0, bias ? bias->stride_from_end(axis) : 0,
               product.b.stride_from_end(2 + index)}});
  }
  run_slices(call, axes);
}

// A bias gradient is a product with a vector of ones. Returns that product, unless it is empty.
std::optional<BatchAxes<GeneralMatmul>> check_bias_gradient(const Product& product,
                                                            MatmulOptions& options) {
  const tw_matmul_args& args = product.args;
  if (args.bias_gradient == nullptr) {
    return std::nullopt;
  }
  if (args.bias_source < TW_COLUMNS_OF_OUT || args.bias_source > TW_COLUMNS_OF_B) {
    fail(TW_ERROR_ARGUMENT, "bias_source is {}; expected a tw_bias_source", args.bias_source);
  }
  const Tensor gradient = options.add_output(args.bias_gradient, "bias_gradient");
  const tw_tensor* source = std::array{args.out, args.out, args.a, args.b}.at(args.bias_source);
  const bool is_sparse = (args.bias_source == TW_ROWS_OF_A && args.positions_a != nullptr) ||
                         (args.bias_source == TW_COLUMNS_OF_B && args.positions_b != nullptr);
  if (source == nullptr || source->rank < 2 || args.indirect != 0 || is_sparse ||
      !info(DType{source->dtype}).is_any_float() || holds_pair(DType{source->dtype})) {
    fail(TW_ERROR_ARGUMENT, "bias_gradient is given; expected plain matrices of floats to sum");
  }
  if (source->dtype == TW_F64) {
    gradient.require_type(DType::f64);
  } else {
    gradient.require_float();
  }

  tw_tensor lines = *source;
  const int last = lines.rank - 1;
  if (args.bias_source == TW_COLUMNS_OF_OUT || args.bias_source == TW_COLUMNS_OF_B) {
    std::swap(lines.shape[last], lines.shape[last - 1]);
    std::swap(lines.strides[last], lines.strides[last - 1]);
  }
  gradient.require_shape({lines.shape, static_cast<size_t>(last)});
  if (gradient.is_empty()) {
    return std::nullopt;
  }
  tw_tensor ones =
      dense_tensor(lines.data, DType{lines.dtype}, lines.device, {lines.shape + last, 1});
  ones.strides[0] = 0;
  const tw_matmul_args sums = tw_default_matmul_args(&lines, &ones, args.bias_gradient);
  const Product with_ones(sums);
  return MatmulOptions(with_ones).axes(true);
}

void general_matmul(const Call& call, const Product& product) {
  MatmulOptions options(product);
  const auto bias_gradient = check_bias_gradient(product, options);
  Backend& backend = backend_for(call.device);
  // A kernel that the caller forces is for the main product alone.
  Call helper = call;
  helper.context.kernel = {};
  if (float* amax = options.problem().rare.amax) {
    backend.matmul(helper.context, Matmul::clearing(amax));
  }
  const tw_tensor shape = product.dense_product();
  if (std::count(shape.shape, shape.shape + shape.rank, 0) == 0) {
    run_slices(call, options.axes(false));
  } else {
    set_last_kernel("none");
  }
  if (bias_gradient) {
    struct MainKernel {
      std::string name;
    };
    std::string& main_kernel = os::per_thread<MainKernel>().name;
    main_kernel = std::string(tw_last_kernel());
    run_slices(helper, *bias_gradient);
    set_last_kernel(main_kernel.c_str());
  }
}

void matmul(const tw_context* context, const tw_matmul_args& args) {
  const Product product(args);
  const Tensor out(args.out, "out");
  const Call call = read_context(context, product.a.device());
  product.a.require_device(call.device);
  out.require_device(call.device);
  if (args.beta != 0 && args.c == nullptr) {
    fail(TW_ERROR_ARGUMENT, "beta is {} but c is missing; expected c, or a beta of 0", args.beta);
  }
  if (is_basic(product, out)) {
    basic_matmul(call, product, out);
  } else if (product.a.type().kind == TypeKind::complex ||
             product.b.type().kind == TypeKind::complex) {
    if (has_options(args) || args.activation != TW_ACTIVATION_NONE) {
      fail(TW_ERROR_TYPE, "an operand is complex; expected no option but c, bias and precision");
    }
    complex_matmul(product, [&](const tw_matmul_args& real) { matmul(context, real); });
  } else {
    general_matmul(call, product);
  }
}

std::unique_ptr<tw_packed> pack(const tw_context* context, const Tensor& b) {
  require_operand(b);
  if (b.type().kind == TypeKind::complex) {
    fail(TW_ERROR_TYPE, "b has type {}; expected a real type", b.type().name);
  }
  if (b.rank() != 2) {
    fail(TW_ERROR_ARGUMENT, "b has shape {}; expected a matrix", shape_text(b.shape()));
  }
  const Call call = read_context(context, b.device());
  b.require_device(call.device);
  auto packed = std::make_unique<tw_packed>();
  packed->matrix =
      backend_for(call.device).pack(call.context, operand_matrix(b), b.shape()[0], b.shape()[1]);
  packed->description = dense_tensor(packed->matrix.get(), b.dtype(), b.device(), b.shape());
  std::ranges::fill(packed->description.strides, 0);
  return packed;
}

}  // namespace
}  // namespace tw::api

using tw::api::guard;
using tw::api::require_pointer;
using tw::api::require_struct;

tw_status tw_matmul(const tw_context* context, const tw_matmul_args* args) {
  return guard([&] { tw::api::matmul(context, require_struct(args, "args")); });
}

tw_status tw_matmul_output(const tw_matmul_args* args, tw_tensor* out) {
  return guard([&] {
    require_pointer(out, "out") = tw::api::Product(require_struct(args, "args")).dense_output();
  });
}

tw_status tw_pack(const tw_context* context, const tw_tensor* b, tw_packed** packed) {
  return guard([&] {
    require_pointer(packed, "packed");
    *packed = tw::api::pack(context, tw::Tensor(b, "b")).release();
  });
}

void tw_packed_free(tw_packed* packed) {
  delete packed;
}
