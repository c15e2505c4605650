#include "gpu/attention_launch.h"

#include <algorithm>

#include "core/dtype.h"
#include "gpu/attention_kernels.h"
#include "select/gemm_shape.h"

namespace tw::gpu {
namespace {

Operand rows_operand(Gpu& gpu, ScratchLayout& scratch, const Matrix& matrix, int rows, int length,
                     const Batch& batch) {
  const bool is_empty = rows == 0 || batch.outer == 0;
  return {gpu,
          scratch,
          matrix,
          rows,
          length,
          batch,
          !is_empty && !(select::has_aligned_rows(matrix, rows, length) &&
                         has_whole_chunks(matrix, length))};
}

}  // namespace

AttentionCall describe_call(Gpu& gpu, const Attention& problem) {
  const bool is_paged = problem.page_table.exists() && problem.key_rows > 0;
  return {.group = Divisor::of(problem.heads / problem.key_heads),
          .page_size = Divisor::of(is_paged ? problem.key_rows : 1),
          .fault = {gpu.fault_word()},
          .problem = problem};
}

Batch query_batch(const Attention& problem) {
  return {problem.query_starts.exists() ? 1 : problem.batch, problem.heads};
}

Batch key_batch(const Attention& problem) {
  const int sequences = problem.key_starts.exists() ? 1 : problem.batch;
  return {problem.page_table.exists() ? problem.pages : sequences, problem.key_heads};
}

Operand query_operand(Gpu& gpu, ScratchLayout& scratch, const Attention& problem,
                      const Matrix& matrix, int length) {
  return rows_operand(gpu, scratch, matrix, problem.query_rows, length, query_batch(problem));
}

Operand key_operand(Gpu& gpu, ScratchLayout& scratch, const Attention& problem,
                    const Matrix& matrix, int length) {
  return rows_operand(gpu, scratch, matrix, problem.key_rows, length, key_batch(problem));
}

bool has_whole_chunks(const Matrix& matrix, int length) {
  return select::has_aligned_rows(matrix, 1, length) && length * info(matrix.dtype).size % 16 == 0;
}

AttentionLaunch::AttentionLaunch(Gpu& gpu, const Attention& problem,
                                 const select::AttentionPlan& plan, DType out_dtype)
    : gpu_(gpu), config_(plan.config) {
  // Under a causal mask the late queries and the early keys have the most work, and the last band
  // should end with the least.
  const int64_t slots = int64_t{problem.batch} * plan.slots;
  const bool last_band_ascends = (slots - 1) / plan.band % 2 == 0;
  work_ = {.grid = tile_grid(slots, plan.row_tiles, plan.band, {.outer = 1, .inner = plan.splits}),
           .slots = Divisor::of(plan.slots),
           .packed = Divisor::of(plan.packed),
           .reversed = last_band_ascends != config_.rows_are_keys(),
           .in_chunks = false};
  const int64_t tasks = work_.grid.count;
  launch_ = {.function = gpu.function(attention_kernel(config_, problem.q.dtype, out_dtype)),
             .threads = plan.threads,
             .shared_bytes = plan.shared_bytes,
             .clusters = config_.is_persistent() ? std::min<int64_t>(tasks, gpu.target().processors)
                                                 : tasks,
             .cluster = {config_.cluster, 1, 1}};
}

void AttentionLaunch::run(tw_stream stream, const AttentionCall& call,
                          const AttentionGradients& gradients, bool in_chunks,
                          const EightBitOperands& eight_bit) const {
  HopperAttentionArguments arguments = {};
  arguments.attention = {work_, call, gradients};
  arguments.attention.work.in_chunks = in_chunks;
  arguments.eight_bit = eight_bit;
  if (!config_.is_persistent()) {
    gpu_.launch(stream, launch_, &arguments.attention);
    return;
  }
  map_operands(arguments);
  gpu_.launch(stream, launch_, &arguments);
}

void AttentionLaunch::map_operands(HopperAttentionArguments& arguments) const {
  const Attention& problem = arguments.attention.call.problem;
  if (config_.eight_bit) {
    const auto map_blocks = [&](void* data, int64_t lines, int64_t blocks, int heads,
                                int box_lines) {
      constexpr int64_t length = EightBitOperands::block;
      const Matrix view = {data, DType::i8, length, 1, blocks * lines * length, lines * length};
      return map_lines(gpu_, view, lines, length, {heads, blocks}, box_lines);
    };
    const EightBitOperands& operands = arguments.eight_bit;
    arguments.resident[0] =
        map_blocks(operands.q, int64_t{operands.query_blocks} * EightBitOperands::block, 1,
                   problem.heads, config_.rows);
    arguments.streamed[0] = map_blocks(operands.k, config_.columns, operands.key_blocks,
                                       problem.key_heads, config_.columns);
    arguments.streamed[1] = map_blocks(operands.v, config_.value_size, operands.key_blocks,
                                       problem.key_heads, config_.value_size);
    return;
  }
  if (config_.ragged) {
    return;  // threads copy the tiles
  }
  const bool by_keys = config_.rows_are_keys();
  TensorMap* of_queries = by_keys ? arguments.streamed : arguments.resident;
  TensorMap* of_keys = by_keys ? arguments.resident : arguments.streamed;
  const auto map_queries = [&](const Matrix& matrix, int length) {
    return map_lines(gpu_, matrix, problem.queries, length, query_batch(problem),
                     by_keys ? config_.columns : config_.rows);
  };
  const auto map_keys = [&](const Matrix& matrix, int length) {
    return map_lines(gpu_, matrix, problem.keys, length, key_batch(problem),
                     by_keys ? config_.rows : config_.columns);
  };
  of_queries[0] = map_queries(problem.q, problem.head_size);
  if (!config_.is_forward()) {
    of_queries[1] = map_queries(arguments.attention.gradients.d_out, problem.value_size);
  }
  of_keys[0] = map_keys(problem.k, problem.head_size);
  of_keys[1] = map_keys(problem.v, problem.value_size);
}

Launch row_launch(Gpu& gpu, const KernelSource& kernel, const Attention& problem, int heads,
                  int threads) {
  const int64_t rows = int64_t{problem.batch} * heads * problem.queries;
  return {.function = gpu.function(kernel),
          .threads = row_kernel_warps * gpu.target().lanes,
          .clusters = std::min(divide_up(rows * threads, row_kernel_warps * gpu.target().lanes),
                               int64_t{32} * gpu.target().processors)};
}

const char* keep_name(std::string name) {
  thread_local std::string kept;
  kept = std::move(name);
  return kept.c_str();
}

}  // namespace tw::gpu
