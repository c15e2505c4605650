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

Coded coded_by(const Coding& coding) {
  const BlockScales& scales = coding.scales;
  if (coding.is_plain()) {
    return Coded::no;
  }
  if (coding.is_involved() || scales.values.dtype != DType::f32 || scales.depth_shift < 7) {
    return Coded::otherwise;
  }
  return scales.line_shift >= 6 ? Coded::by_wide_blocks : Coded::by_narrow_blocks;
}

// `operand` is [rows, k].
OperandShape stored_shape(const Matrix& operand, int64_t rows, int64_t k, const Batch& batch) {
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

OperandShape operand_shape(const Matrix& operand, const Coding& coding, int64_t rows,
                           const GeneralMatmul& problem) {
  OperandShape shape = stored_shape(operand, rows, problem.k, problem.batch);
  if (operand.dtype != problem.multiplied) {
    shape.stored = operand.dtype;
  }
  shape.coded = coded_by(coding);
  return shape;
}

bool is_simple(const Epilogue& epilogue, int64_t m, int64_t n) {
  const TypeInfo& out = info(epilogue.out.dtype);
  return has_aligned_rows(epilogue.out, m, n) && n * out.size % 16 == 0 &&
         (out.is_float() ? epilogue.only_scales_and_shifts()
                         : out.dtype == DType::i32 && epilogue.is_plain());
}

GemmFinish finish_of(const GeneralMatmul& problem) {
  if (!problem.is_basic_but_for_line_scales()) {
    return GemmFinish::whole;
  }
  if (!problem.has_line_scales()) {
    return GemmFinish::basic;
  }
  const bool is_f32 = problem.rare.row_scale.dtype == DType::f32 &&
                      problem.rare.column_scale.dtype == DType::f32 &&
                      problem.epilogue.out.dtype != DType::i32;
  return is_f32 ? GemmFinish::scaled : GemmFinish::whole;
}

// That of the main kernel, which with slices only stores its sums.
GemmFinish finish_for(const GemmShape& shape, const GemmConfig& config) {
  if (config.slices > 1 && shape.dtype != DType::f64) {
    return GemmFinish::basic;
  }
  // A cluster would add up scaled parts of an integer sum, which is then no longer exact.
  const bool can_scale =
      config.loop == MainLoop::hopper && (shape.dtype != DType::i8 || config.cluster_k == 1);
  return shape.finish == GemmFinish::scaled && !can_scale ? GemmFinish::whole : shape.finish;
}

GemmStore store_for(const GemmShape& shape, const GemmConfig& config) {
  if (config.swap != 0) {
    return GemmStore::columns;
  }
  const bool by_tma = config.loop == MainLoop::hopper && shape.simple_output &&
                      shape.finish != GemmFinish::whole && shape.groups == 0 &&
                      config.cluster_k == 1 && config.slices == 1 &&
                      config.tile_n * info(shape.out_dtype).size % hopper::row_bytes == 0;
  return by_tma ? GemmStore::tma : GemmStore::rows;
}

// Sets the types that the loop reads, and marks the operands that must be decoded to them.
void choose_types(GemmPlan& plan, const GemmShape& shape) {
  const bool is_fp8 = shape.keeps_fp8(plan.config.loop);
  const bool is_split = plan.layout.summing == GemmSumming::split;
  const auto choose = [&](OperandShape& operand, DType& dtype, bool& decodes) {
    dtype = is_fp8 ? operand.stored.value() : (is_split ? DType::bf16 : shape.dtype);
    decodes = !is_fp8 && (is_split || operand.stored || operand.coded != Coded::no);
    operand.k_major = operand.k_major || decodes;
    operand.aligned = operand.aligned && !decodes;
  };
  choose(plan.a, plan.a_dtype, plan.decodes_a);
  choose(plan.b, plan.b_dtype, plan.decodes_b);
}

// The portable loop's copies touch whole chunks, and the last may reach past the caller's memory.
// It can gather what only lacks alignment.
void choose_loaders(GemmPlan& plan, const GemmShape& shape) {
  const auto can_gather = [&](OperandShape& operand, int64_t rows, bool k_major, bool decodes) {
    const bool is_whole = (operand.k_major ? shape.k : rows) * info(plan.a_dtype).size % 16 == 0;
    operand.aligned = operand.aligned && (is_whole || operand.padded);
    return !operand.aligned && !decodes && operand.k_major == k_major;
  };
  GemmLayout& layout = plan.layout;
  const int asked = plan.config.gather;
  layout.gathers_a =
      can_gather(plan.a, plan.m, layout.a_k_major, plan.decodes_a) && (asked & 1) != 0;
  layout.gathers_b =
      can_gather(plan.b, plan.n, layout.b_k_major, plan.decodes_b) && (asked & 2) != 0;
}

}  // namespace

bool GemmShape::is_plain_fp8() const {
  const auto is_fp8 = [](const OperandShape& operand) {
    return (operand.stored == DType::e4m3 || operand.stored == DType::e5m2) &&
           operand.coded != Coded::otherwise;
  };
  return is_fp8(a) && is_fp8(b);
}

GemmShape shape_of(const GeneralMatmul& problem, const GpuTarget& target) {
  const auto is_native_fp8 = [&](const Matrix& operand, const Coding& coding) {
    return info(operand.dtype).kind == TypeKind::small_float && coding.is_plain() &&
           target.has_matrix_step(operand.dtype);
  };
  const bool shares_rows = problem.groups.are_ends;
  return {.m = problem.m,
          .n = problem.n,
          .k = problem.k,
          .batch_outer = problem.batch.outer,
          .batch_inner = shares_rows ? 1 : problem.batch.inner,
          .dtype = problem.multiplied,
          .out_dtype = problem.epilogue.out.dtype,
          .a = operand_shape(problem.a, problem.a_coding, problem.m, problem),
          .b = operand_shape(problem.b.transposed(), problem.b_coding, problem.n, problem),
          .simple_output = is_simple(problem.epilogue, problem.m, problem.n),
          .finish = finish_of(problem),
          .precision = problem.precision,
          .groups = problem.groups.sizes == nullptr ? 0 : (shares_rows ? problem.batch.inner : 1),
          .is_native_fp8 = is_native_fp8(problem.a, problem.a_coding) &&
                           is_native_fp8(problem.b, problem.b_coding)};
}

GemmSumming summing_of(const GemmShape& shape, MainLoop loop) {
  if (loop != MainLoop::hopper) {
    return GemmSumming::direct;
  }
  if (!shape.is_plain_fp8()) {
    const bool splits = shape.dtype == DType::f32 && shape.precision != MatmulPrecision::tf32;
    return splits ? GemmSumming::split : GemmSumming::direct;
  }
  if (shape.a.coded != Coded::no || shape.b.coded != Coded::no) {
    return GemmSumming::block_scaled;
  }
  return shape.precision == MatmulPrecision::fast_fp8 ? GemmSumming::direct : GemmSumming::promoted;
}

int element_size(const GemmShape& shape, MainLoop loop) {
  if (shape.keeps_fp8(loop)) {
    return 1;
  }
  return summing_of(shape, loop) == GemmSumming::split ? 2 : info(shape.dtype).size;
}

GemmPlan plan_gemm(const GemmShape& shape, const GemmConfig& config) {
  const bool swap = config.swap != 0;
  GemmPlan plan;
  plan.config = config;
  plan.m = swap ? shape.n : shape.m;
  plan.n = swap ? shape.m : shape.n;
  plan.a = swap ? shape.b : shape.a;
  plan.b = swap ? shape.a : shape.b;
  const GemmSumming summing = summing_of(shape, config.loop);
  const bool by_columns =
      summing == GemmSumming::block_scaled && plan.b.coded == Coded::by_narrow_blocks;
  plan.layout = {.store = store_for(shape, config),
                 .summing = by_columns ? GemmSumming::column_scaled : summing,
                 .finish = finish_for(shape, config),
                 .is_grouped = shape.groups > 0,
                 .is_conditional = summing == GemmSumming::split || shape.is_fallback,
                 .is_streamed = config.stream_k > 0};
  choose_types(plan, shape);

  // No matrix instruction transposes bytes, and wgmma transposes only whole lines of 16 bits.
  const int size = info(plan.a_dtype).size;
  const bool is_hopper = config.loop == MainLoop::hopper;
  const bool can_transpose = is_hopper ? size == 2 : size > 1;
  const bool is_narrow = is_hopper && config.tile_n * size % hopper::row_bytes != 0;
  plan.layout.a_k_major = plan.a.k_major || !can_transpose;
  plan.layout.b_k_major = plan.b.k_major || !can_transpose || is_narrow;
  if (config.loop == MainLoop::portable) {
    choose_loaders(plan, shape);
  }
  plan.out_dtype = config.slices > 1 ? info(shape.dtype).sum : shape.out_dtype;
  plan.steps = divide_up(shape.k, config.tile_k * config.cluster_k * config.slices) *
               (summing == GemmSumming::split ? 3 : 1);
  // At worst, every group but the last ends one row into a tile.
  plan.cluster_rows = smaller(
      divide_up(plan.m, config.tile_m * config.cluster_m) + larger<int64_t>(shape.groups - 1, 0),
      plan.m);
  plan.cluster_columns = divide_up(plan.n, config.tile_n * config.cluster_n);
  plan.clusters = plan.cluster_rows * plan.cluster_columns * shape.batch() * config.slices;
  return plan;
}

StreamK stream_of(const GemmPlan& plan, int64_t workers) {
  const int unit = plan.layout.summing == GemmSumming::split ? 3 : 1;
  return StreamK::of(plan.clusters, plan.steps, unit, workers, plan.config.stream_k);
}

int shared_bytes(const GemmPlan& plan) {
  const int size = info(plan.a_dtype).size;
  return plan.config.loop == MainLoop::hopper ? hopper::shared_bytes(plan.config, size, plan.layout)
                                              : portable::shared_bytes(plan.config, size);
}

}  // namespace tw::select
