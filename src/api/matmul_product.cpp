#include "api/matmul_product.h"

#include <algorithm>

#include "core/error.h"

namespace tw::api {
namespace {

bool is_narrow(const Tensor& operand) {
  return operand.type().size == 1;
}

// The values along K of an operand that stores this many elements there.
int64_t depth_of(const Tensor& operand, int64_t stored, const tw_tensor* positions) {
  const bool is_pair = operand.type().kind == TypeKind::pair;
  if (positions != nullptr && (is_pair || stored % 2 != 0)) {
    fail(
        TW_ERROR_ARGUMENT,
        "{} is sparse, with {} elements of type {} along K; expected an even number of single ones",
        operand.name(), stored, operand.type().name);
  }
  const int64_t depth = is_pair || positions != nullptr ? 2 * stored : stored;
  if (depth > TW_MAX_MATMUL_SIZE) {
    fail(TW_ERROR_ARGUMENT, "{} has {} values along K; expected at most {}", operand.name(), depth,
         TW_MAX_MATMUL_SIZE);
  }
  return depth;
}

void require_matching_types(const Tensor& a, const Tensor& b) {
  const bool has_f64 = a.dtype() == DType::f64 || b.dtype() == DType::f64;
  if (a.dtype() != b.dtype() && (has_f64 || !(is_narrow(a) || is_narrow(b)))) {
    fail(TW_ERROR_TYPE, "a has type {} and b has type {}; expected the same{}", a.type().name,
         b.type().name, has_f64 ? "" : ", or one of 8 bits or fewer");
  }
}

}  // namespace

void require_operand(const Tensor& operand) {
  const TypeKind kind = operand.type().kind;
  if (kind == TypeKind::boolean || operand.dtype() == DType::e8m0 ||
      (kind == TypeKind::integer && operand.dtype() != DType::i8)) {
    fail(TW_ERROR_TYPE,
         "{} has type {}; expected a float type with a sign, i8, 4-bit pairs or complex",
         operand.name(), operand.type().name);
  }
  if (operand.rank() == 0) {
    fail(TW_ERROR_ARGUMENT, "{} is a scalar; expected a vector or a matrix", operand.name());
  }
  if (std::max(operand.size_from_end(0), operand.size_from_end(1)) > TW_MAX_MATMUL_SIZE) {
    fail(TW_ERROR_ARGUMENT, "{} has shape {}; expected at most {} rows and columns", operand.name(),
         shape_text(operand.shape()), TW_MAX_MATMUL_SIZE);
  }
}

Matrix operand_matrix(const Tensor& operand) {
  return {operand.data(), operand.dtype(), operand.stride_from_end(1), operand.stride_from_end(0)};
}

Product::Product(const tw_matmul_args& arguments)
    : args(arguments),
      a(args.a, "a"),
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
  require_matching_types(a, b);
  k = depth_of(a, a.size_from_end(0), args.positions_a);
  const int64_t b_rows = b.size_from_end(has_columns ? 1 : 0);
  if (const int64_t depth = depth_of(b, b_rows, args.positions_b); depth != k) {
    fail(TW_ERROR_ARGUMENT, "a has shape {} and b has shape {}; expected b to have {} rows{}",
         shape_text(a.shape()), shape_text(b.shape()), k, depth == b_rows ? "" : ", half stored");
  }
  for (int axis = 2; axis < batch_rank + 2; ++axis) {
    const int64_t a_size = a.size_from_end(axis);
    const int64_t b_size = b.size_from_end(axis);
    if (a_size != b_size && a_size != 1 && b_size != 1) {
      fail(TW_ERROR_ARGUMENT, "a has shape {} and b has shape {}; expected batches that broadcast",
           shape_text(a.shape()), shape_text(b.shape()));
    }
  }
  if (args.group_ends != nullptr && (a.rank() != 2 || b.rank() != 3)) {
    fail(TW_ERROR_ARGUMENT, "a has shape {} and b has shape {}; expected [M, K] and [G, K, N]",
         shape_text(a.shape()), shape_text(b.shape()));
  }
}

tw_tensor Product::dense_product() const {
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
  DType dtype = is_narrow(a) ? b.dtype() : a.dtype();
  if (is_narrow(a) && is_narrow(b)) {
    const bool is_scaled = args.scale_a != nullptr || args.scale_b != nullptr;
    dtype =
        a.dtype() == DType::i8 && b.dtype() == DType::i8 && !is_scaled ? DType::i32 : DType::bf16;
  }
  return dense_tensor(nullptr, dtype, a.device(), {shape.data(), rank});
}

tw_tensor Product::dense_output() const {
  const tw_tensor product = dense_product();
  return args.group_ends == nullptr
             ? product
             : dense_tensor(nullptr, DType{product.dtype}, a.device(), {product.shape + 1, 2});
}

void Product::require_output(const Tensor& out, DType sum) const {
  const tw_tensor expected = dense_output();
  out.require_shape({expected.shape, static_cast<size_t>(expected.rank)});
  const bool is_small = out.dtype() == DType::i8 ||
                        (out.type().kind == TypeKind::small_float && out.dtype() != DType::e8m0);
  if (out.dtype() != sum && (sum == DType::f64 || !(out.type().is_float() || is_small))) {
    fail(TW_ERROR_TYPE, "out has type {}; expected {}", out.type().name,
         sum == DType::f64 ? "f64" : "f32, f16, bf16, a small float, i8 or, for i8 operands, i32");
  }
}

Matmul Product::problem() const {
  return {.m = m(),
          .n = n(),
          .k = k,
          .batch = {},
          .a = operand_matrix(a),
          .b = b_matrix(),
          .packed_b = args.packed_b == nullptr ? nullptr : args.packed_b->matrix.get(),
          .epilogue = {.out = {}, .c = {}, .bias = {}, .alpha = args.alpha, .beta = args.beta}};
}

}  // namespace tw::api
