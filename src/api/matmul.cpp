// Matmul's C functions, and the one check of its arguments.
#include "tilewright/matmul.h"

#include <algorithm>
#include <optional>

#include "api/boundary.h"
#include "core/batch_axes.h"
#include "core/device.h"
#include "core/overlap.h"

struct tw_packed {
  tw_tensor description;  // the type, device and shape of the matrix; its strides are 0
  std::unique_ptr<tw::PackedMatrix> matrix;
};

namespace tw::api {
namespace {

void require_operand(const Tensor& operand) {
  if (!operand.type().is_float() && operand.dtype() != DType::i8) {
    fail(TW_ERROR_TYPE, "{} has type {}; expected f32, f16, bf16 or i8", operand.name(),
         operand.type().name);
  }
  if (operand.rank() == 0) {
    fail(TW_ERROR_ARGUMENT, "{} is a scalar; expected a vector or a matrix", operand.name());
  }
  if (std::max(operand.size_from_end(0), operand.size_from_end(1)) > TW_MAX_MATMUL_SIZE) {
    fail(TW_ERROR_ARGUMENT, "{} has shape {}; expected at most {} rows and columns", operand.name(),
         shape_text(operand.shape()), TW_MAX_MATMUL_SIZE);
  }
}

// The checked operands of a @ b, and the shape of their product.
struct Product {
  Tensor a;
  Tensor b;
  bool has_rows;     // a is not a vector
  bool has_columns;  // b is not a vector
  int batch_rank;

  explicit Product(const tw_matmul_args& args);

  [[nodiscard]] int64_t m() const { return a.size_from_end(1); }
  [[nodiscard]] int64_t n() const { return has_columns ? b.size_from_end(0) : 1; }
  [[nodiscard]] int64_t k() const { return a.size_from_end(0); }
  [[nodiscard]] int matrix_rank() const { return (has_rows ? 1 : 0) + (has_columns ? 1 : 0); }

  [[nodiscard]] tw_tensor dense_output() const;

  // The last axes of out, or of a tensor that broadcasts to it.
  [[nodiscard]] Matrix output_matrix(const Tensor& tensor) const {
    return {.data = tensor.data(),
            .dtype = tensor.dtype(),
            .row_stride = has_rows ? tensor.stride_from_end(has_columns ? 1 : 0) : 0,
            .column_stride = has_columns ? tensor.stride_from_end(0) : 0};
  }
};

Product::Product(const tw_matmul_args& args)
    : a(args.a, "a"),
      b(args.packed_b == nullptr ? args.b : &args.packed_b->description, "b"),
      has_rows(a.rank() > 1),
      has_columns(b.rank() > 1),
      batch_rank(std::max({a.rank(), b.rank(), 2}) - 2) {
  if (args.b != nullptr && args.packed_b != nullptr) {
    fail(TW_ERROR_ARGUMENT, "both b and packed_b are given; expected one");
  }
  require_operand(a);
  require_operand(b);
  b.require_device(a.device());
  if (a.dtype() != b.dtype()) {
    fail(TW_ERROR_TYPE, "a has type {} and b has type {}; expected the same", a.type().name,
         b.type().name);
  }
  if (b.size_from_end(has_columns ? 1 : 0) != k()) {
    fail(TW_ERROR_ARGUMENT, "a has shape {} and b has shape {}; expected b to have {} rows",
         shape_text(a.shape()), shape_text(b.shape()), k());
  }
  for (int axis = 2; axis < batch_rank + 2; ++axis) {
    const int64_t a_size = a.size_from_end(axis);
    const int64_t b_size = b.size_from_end(axis);
    if (a_size != b_size && a_size != 1 && b_size != 1) {
      fail(TW_ERROR_ARGUMENT, "a has shape {} and b has shape {}; expected batches that broadcast",
           shape_text(a.shape()), shape_text(b.shape()));
    }
  }
}

tw_tensor Product::dense_output() const {
  std::array<int64_t, TW_MAX_RANK> shape = {};
  size_t rank = 0;
  for (int axis = batch_rank + 1; axis >= 2; --axis) {
    shape[rank++] = a.size_from_end(axis) == 1 ? b.size_from_end(axis) : a.size_from_end(axis);
  }
  if (has_rows) {
    shape[rank++] = m();
  }
  if (has_columns) {
    shape[rank++] = n();
  }
  const DType dtype = a.type().is_float() ? a.dtype() : a.type().sum;
  return dense_tensor(nullptr, dtype, a.device(), {shape.data(), rank});
}

void check_output(const Tensor& out, const Product& product, const tw_matmul_args& args) {
  const tw_tensor expected = product.dense_output();
  out.require_shape({expected.shape, static_cast<size_t>(expected.rank)});
  if (!out.type().is_float() && out.dtype() != product.a.type().sum) {
    fail(TW_ERROR_TYPE, "out has type {}; expected f32, f16, bf16 or, for i8 operands, i32",
         out.type().name);
  }
  if (args.activation < TW_ACTIVATION_NONE || args.activation > TW_ACTIVATION_SILU) {
    fail(TW_ERROR_ARGUMENT, "activation is {}; expected a tw_activation", args.activation);
  }
  if (!out.type().is_float() && args.activation > TW_ACTIVATION_RELU) {
    fail(TW_ERROR_TYPE, "out has type i32; expected a float type for any activation but ReLU");
  }
  require_distinct_elements(out);
  require_apart(out, product.a);
  if (args.packed_b == nullptr) {
    require_apart(out, product.b);
  }
}

// c or bias: what the epilogue adds.
std::optional<Tensor> check_addend(const tw_tensor* view, const char* name, const Tensor& out) {
  if (view == nullptr) {
    return std::nullopt;
  }
  const Tensor addend(view, name);
  if (addend.dtype() > DType::i32) {
    fail(TW_ERROR_TYPE, "{} has type {}; expected f32, f16, bf16, i8 or i32", name,
         addend.type().name);
  }
  addend.require_device(out.device());
  addend.require_broadcasts_to(out.shape(), "out's");
  return addend;
}

// The last two axes of an operand. A vector is a row.
Matrix operand_matrix(const Tensor& operand) {
  return {operand.data(), operand.dtype(), operand.stride_from_end(1), operand.stride_from_end(0)};
}

BatchAxes describe(const tw_matmul_args& args, const Product& product, const Tensor& out,
                   const std::optional<Tensor>& c, const std::optional<Tensor>& bias) {
  const Matrix b = operand_matrix(product.b);
  BatchAxes axes({.m = product.m(),
                  .n = product.n(),
                  .k = product.k(),
                  .batch = {},
                  .a = operand_matrix(product.a),
                  .b = product.has_columns ? b : b.transposed(),
                  .packed_b = args.packed_b == nullptr ? nullptr : args.packed_b->matrix.get(),
                  .epilogue = {.out = product.output_matrix(out),
                               .c = c && args.beta != 0 ? product.output_matrix(*c) : Matrix{},
                               .bias = bias ? product.output_matrix(*bias) : Matrix{},
                               .alpha = args.alpha,
                               .beta = args.beta,
                               .activation = Activation{args.activation}}});
  for (int index = 0; index < product.batch_rank; ++index) {
    const int axis = product.matrix_rank() + index;
    axes.add({out.size_from_end(axis),
              {product.a.stride_from_end(2 + index), product.b.stride_from_end(2 + index),
               out.stride_from_end(axis), c && args.beta != 0 ? c->stride_from_end(axis) : 0,
               bias ? bias->stride_from_end(axis) : 0}});
  }
  return axes;
}

void log_call(const Matmul& problem, tw_device device, const char* kernel) {
  fmt::print(stderr, "tilewright: matmul device={} dtype={} m={} n={} k={} batch={} -> {}\n",
             device_name(device), info(problem.a.dtype).name, problem.m, problem.n, problem.k,
             problem.batch.outer * problem.batch.inner, kernel);
}

void matmul(const tw_context* context, const tw_matmul_args& args) {
  const Product product(args);
  const Tensor out(args.out, "out");
  const Call call = read_context(context, product.a.device());
  product.a.require_device(call.device);
  out.require_device(call.device);
  check_output(out, product, args);
  if (args.beta != 0 && args.c == nullptr) {
    fail(TW_ERROR_ARGUMENT, "beta is {} but c is missing; expected c, or a beta of 0", args.beta);
  }
  const std::optional<Tensor> c = check_addend(args.c, "c", out);
  const std::optional<Tensor> bias = check_addend(args.bias, "bias", out);
  if (c && !is_same_view(out, *c)) {
    require_apart(out, *c);
  }
  if (bias) {
    require_apart(out, *bias);
  }
  Backend& backend = backend_for(call.device);
  if (out.is_empty()) {
    set_last_kernel("none");
    return;
  }

  BatchAxes axes = describe(args, product, out, c, bias);
  const int64_t slices = axes.finish();
  for (int64_t index = 0; index < slices; ++index) {
    const Matmul problem = axes.slice(index);
    const char* kernel = backend.matmul(call.context, problem);
    set_last_kernel(kernel);
    if (is_logging()) {
      log_call(problem, call.device, kernel);
    }
  }
}

std::unique_ptr<tw_packed> pack(const tw_context* context, const Tensor& b) {
  require_operand(b);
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
