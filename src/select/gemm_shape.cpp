#include "select/gemm_shape.h"

#include <cstdlib>

#include "core/dtype.h"

namespace tw::select {

bool has_aligned_rows(const Matrix& matrix, int64_t rows, int64_t length) {
  const int64_t size = info(matrix.dtype).size;
  const auto fits = [&](int64_t stride) {
    constexpr int64_t tma_stride_limit = int64_t{1} << 40;
    return stride >= 0 && stride * size % 16 == 0 && stride * size < tma_stride_limit;
  };
  return reinterpret_cast<uintptr_t>(matrix.data) % 16 == 0 &&
         (matrix.column_stride == 1 || length == 1) && (matrix.row_stride >= length || rows == 1) &&
         fits(matrix.row_stride) && fits(matrix.inner_stride) && fits(matrix.outer_stride);
}

namespace {

// `operand` is [rows, k].
OperandShape operand_shape(const Matrix& operand, int64_t rows, int64_t k, const Batch& batch) {
  const int64_t copies =
      (operand.outer_stride == 0 ? 1 : batch.outer) * (operand.inner_stride == 0 ? 1 : batch.inner);
  if (has_aligned_rows(operand, rows, k)) {
    return {.k_major = true, .aligned = true, .copies = copies};
  }
  if (has_aligned_rows(operand.transposed(), k, rows)) {
    return {.k_major = false, .aligned = true, .copies = copies};
  }
  // The copy that follows pads each line to 16 bytes, so it takes the longer axis if one is tiny.
  const bool is_slim = smaller(rows, k) * info(operand.dtype).size < 16;
  const bool k_major =
      is_slim ? k >= rows : std::abs(operand.column_stride) <= std::abs(operand.row_stride);
  return {.k_major = k_major, .aligned = false, .copies = copies};
}

bool is_simple(const Epilogue& epilogue, int64_t m, int64_t n) {
  const bool only_scales_and_shifts = epilogue.c.data == nullptr && epilogue.bias.row_stride == 0 &&
                                      epilogue.activation == Activation::none;
  return has_aligned_rows(epilogue.out, m, n) && n * info(epilogue.out.dtype).size % 16 == 0 &&
         (info(epilogue.out.dtype).is_float() ? only_scales_and_shifts : epilogue.is_plain());
}

GemmStore store_for(const GemmShape& shape, const GemmConfig& config) {
  if (config.swap != 0) {
    return GemmStore::columns;
  }
  const bool by_tma = config.loop == MainLoop::hopper && shape.simple_output &&
                      config.cluster_k == 1 && config.slices == 1 &&
                      config.tile_n * info(shape.out_dtype).size % hopper::row_bytes == 0;
  return by_tma ? GemmStore::tma : GemmStore::rows;
}

}  // namespace

GemmShape shape_of(const Matmul& problem) {
  return {.m = problem.m,
          .n = problem.n,
          .k = problem.k,
          .batch_outer = problem.batch.outer,
          .batch_inner = problem.batch.inner,
          .dtype = problem.a.dtype,
          .out_dtype = problem.epilogue.out.dtype,
          .a = operand_shape(problem.a, problem.m, problem.k, problem.batch),
          .b = operand_shape(problem.b.transposed(), problem.n, problem.k, problem.batch),
          .simple_output = is_simple(problem.epilogue, problem.m, problem.n)};
}

GemmPlan plan_gemm(const GemmShape& shape, const GemmConfig& config) {
  const bool swap = config.swap != 0;
  GemmPlan plan;
  plan.config = config;
  plan.m = swap ? shape.n : shape.m;
  plan.n = swap ? shape.m : shape.n;
  plan.a = swap ? shape.b : shape.a;
  plan.b = swap ? shape.a : shape.b;

  // No matrix instruction transposes bytes, and wgmma transposes only whole lines.
  const int size = info(shape.dtype).size;
  const bool is_narrow =
      config.loop == MainLoop::hopper && config.tile_n * size % hopper::row_bytes != 0;
  plan.layout = {.a_k_major = plan.a.k_major || size == 1,
                 .b_k_major = plan.b.k_major || size == 1 || is_narrow,
                 .store = store_for(shape, config)};
  if (config.loop == MainLoop::portable) {
    // Its copies touch whole chunks, and the last may reach past the caller's memory.
    const auto check_ends = [&](OperandShape& operand, int64_t rows) {
      const bool is_whole = (operand.k_major ? shape.k : rows) * size % 16 == 0;
      operand.aligned = operand.aligned && (is_whole || operand.padded);
    };
    check_ends(plan.a, plan.m);
    check_ends(plan.b, plan.n);
  }
  plan.out_dtype = config.slices > 1 ? info(shape.dtype).sum : shape.out_dtype;
  plan.steps = divide_up(shape.k, config.tile_k * config.cluster_k * config.slices);
  plan.cluster_rows = divide_up(plan.m, config.tile_m * config.cluster_m);
  plan.cluster_columns = divide_up(plan.n, config.tile_n * config.cluster_n);
  plan.clusters = plan.cluster_rows * plan.cluster_columns * shape.batch() * config.slices;
  return plan;
}

int shared_bytes(const GemmPlan& plan, DType dtype) {
  return plan.config.loop == MainLoop::hopper
             ? hopper::shared_bytes(plan.config, info(dtype).size, plan.layout.store)
             : portable::shared_bytes(plan.config, info(dtype).size);
}

}  // namespace tw::select
