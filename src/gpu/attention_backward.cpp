// Attention's gradients on a GPU: each query's statistics, then a pass for d_q and one or two for
// d_k and d_v.
#include "common/activations.h"
#include "gpu/attention_kernels.h"
#include "gpu/attention_launch.h"

namespace tw::gpu {
namespace {

// A product over no terms is zero.
void clear(Gpu& gpu, const Context& context, const Matrix& matrix, int rows, int length,
           const Batch& batch) {
  Matmul nothing = {
      .m = rows, .n = length, .k = 0, .batch = batch, .a = {}, .b = {}, .epilogue = {}};
  nothing.epilogue.out = matrix;
  gpu.matmul({.stream = context.stream, .allocator = context.allocator, .kernel = {}}, nothing);
}

// The passes write only the rows that belong to a sequence.
void clear_unwritten(Gpu& gpu, const Context& context, const AttentionBackward& backward) {
  const Attention& problem = backward.forward;
  if (problem.query_starts.exists()) {
    clear(gpu, context, backward.d_q, problem.query_rows, problem.head_size, query_batch(problem));
  }
  if (problem.key_starts.exists() || problem.key_lengths.exists()) {
    clear(gpu, context, backward.d_k, problem.key_rows, problem.head_size, key_batch(problem));
    clear(gpu, context, backward.d_v, problem.key_rows, problem.value_size, key_batch(problem));
  }
}

}  // namespace

const char* Gpu::attention_backward(const Context& context, const AttentionBackward& backward) {
  report_fault();
  const Attention& problem = backward.forward;
  auto plans = select::pick_attention_backward(problem, target(), context.kernel);
  std::vector<AttentionLaunch> passes;
  passes.reserve(plans.size());
  for (const select::AttentionPlan& plan : plans) {
    passes.emplace_back(*this, problem, plan, problem.q.dtype);
  }
  const Launch statistics = row_launch(*this, statistics_kernel(problem.q.dtype), problem,
                                       problem.heads, StatisticsArguments::lanes);
  ScratchLayout layout;
  const Operand q = query_operand(*this, layout, problem, problem.q, problem.head_size);
  const Operand out = query_operand(*this, layout, problem, problem.out, problem.value_size);
  const Operand d_out = query_operand(*this, layout, problem, backward.d_out, problem.value_size);
  const Operand k = key_operand(*this, layout, problem, problem.k, problem.head_size);
  const Operand v = key_operand(*this, layout, problem, problem.v, problem.value_size);
  const int64_t queries = query_batch(problem).outer * problem.heads * problem.query_rows;
  const size_t statistics_offset = layout.reserve(sizeof(QueryStatistics) * queries);
  const size_t corrections_offset =
      layout.reserve(plans[0].config.adds_mask() ? sizeof(float) * queries : 0);
  AttentionCall call = describe_call(*this, problem);
  const Scratch scratch(*this, context, layout.bytes());

  clear_unwritten(*this, context, backward);
  call.problem.q = q.readable(context.stream, scratch);
  call.problem.out = out.readable(context.stream, scratch);
  call.problem.k = k.readable(context.stream, scratch);
  call.problem.v = v.readable(context.stream, scratch);
  AttentionGradients gradients = {
      .d_out = d_out.readable(context.stream, scratch),
      .first = {},
      .value = backward.d_v,
      .statistics = reinterpret_cast<QueryStatistics*>(scratch.data() + statistics_offset),
      .corrections = reinterpret_cast<float*>(scratch.data() + corrections_offset)};
  const StatisticsArguments arguments = {call, gradients.d_out, backward.d_lse,
                                         gradients.statistics,
                                         plans[0].config.general ? 1 : log2_e};
  launch(context.stream, statistics, &arguments);
  for (size_t pass = 0; pass < passes.size(); ++pass) {
    gradients.first = pass == 0 ? backward.d_q : backward.d_k;
    passes[pass].run(context.stream, call, gradients,
                     has_whole_chunks(gradients.first, problem.head_size) &&
                         has_whole_chunks(gradients.value, problem.value_size));
  }
  return keep_name(plans[0].name());
}

}  // namespace tw::gpu
