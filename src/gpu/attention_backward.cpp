// Attention's gradients on a GPU: each query's statistics, then a pass for d_q and one or two for
// d_k and d_v.
#include "common/activations.h"
#include "gpu/attention_kernels.h"
#include "gpu/attention_launch.h"
#include "gpu/matmul_kernels.h"
#include "gpu/matmul_pass.h"

namespace tw::gpu {
namespace {

// A product over no terms: it stores zeros, or the sum of whatever slices it is given.
Matmul empty_product(const Matrix& matrix, int rows, int length, const Batch& batch) {
  Matmul nothing = {
      .m = rows, .n = length, .k = 0, .batch = batch, .a = {}, .b = {}, .epilogue = {}};
  nothing.epilogue.out = matrix;
  return nothing;
}

void clear(Gpu& gpu, const Context& context, const Matmul& gradient) {
  gpu.matmul({.stream = context.stream, .allocator = context.allocator, .kernel = {}}, gradient);
}

// Where a pass leaves a gradient: in its own tensor, or in slices that are then added up.
class Gradient {
 public:
  Gradient(Gpu& gpu, ScratchLayout& layout, const Matmul& whole, int slices)
      : whole_(whole), slices_(slices) {
    if (slices > 1) {
      const int64_t count = whole.batch.outer * whole.batch.inner * whole.m * whole.n;
      offset_ = layout.reserve(slices * count * sizeof(float));
      adder_ = gpu.function(
          add_slices_kernel({.out_dtype = whole.epilogue.out.dtype, .a = {}, .b = {}}));
    }
  }

  [[nodiscard]] const Matmul& whole() const { return whole_; }

  [[nodiscard]] Matrix written(const Scratch& scratch) const {
    const int64_t size = whole_.m * whole_.n;
    return slices_ == 1 ? whole_.epilogue.out
                        : Matrix{scratch.data() + offset_,  DType::f32, whole_.n, 1,
                                 whole_.batch.inner * size, size};
  }

  void finish(Gpu& gpu, tw_stream stream, const Scratch& scratch) const {
    if (slices_ > 1) {
      add_slices(gpu, stream, adder_, GeneralMatmul::of(whole_), scratch.data() + offset_, slices_);
    }
  }

 private:
  Matmul whole_;
  int slices_;
  size_t offset_ = 0;
  Function adder_ = nullptr;
};

struct Gradients {
  Gradient d_q;
  Gradient d_k;
  Gradient d_v;

  Gradients(Gpu& gpu, ScratchLayout& layout, const AttentionBackward& backward,
            const Attention& problem, const std::vector<select::AttentionPlan>& plans)
      : d_q(gpu, layout,
            empty_product(backward.d_q, problem.query_rows, problem.head_size,
                          query_batch(problem)),
            plans[0].splits),
        d_k(gpu, layout,
            empty_product(backward.d_k, problem.key_rows, problem.head_size, key_batch(problem)),
            plans[1].splits),
        d_v(gpu, layout,
            empty_product(backward.d_v, problem.key_rows, problem.value_size, key_batch(problem)),
            plans.back().splits) {}

  // The passes write only the rows that belong to a sequence.
  void clear_unwritten(Gpu& gpu, const Context& context, const Attention& problem) const {
    if (problem.query_starts.exists()) {
      clear(gpu, context, d_q.whole());
    }
    if (problem.key_starts.exists() || problem.key_lengths.exists()) {
      clear(gpu, context, d_k.whole());
      clear(gpu, context, d_v.whole());
    }
  }
};

}  // namespace

const char* Gpu::attention_backward(const Context& context, const AttentionBackward& backward) {
  report_fault();
  const Attention& problem = backward.forward;
  auto plans = select::pick_attention_backward(problem, target(), context.kernel);
  std::vector<AttentionLaunch> passes;
  passes.reserve(plans.size());
  for (const select::AttentionPlan& plan : plans) {
    passes.emplace_back(*this, problem, plan, plan.config.is_sliced ? DType::f32 : problem.q.dtype);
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
  const Gradients results(*this, layout, backward, problem, plans);
  AttentionCall call = describe_call(*this, problem);
  const Scratch scratch(*this, context, layout.bytes());

  results.clear_unwritten(*this, context, problem);
  call.problem.q = q.readable(context.stream, scratch);
  call.problem.out = out.readable(context.stream, scratch);
  call.problem.k = k.readable(context.stream, scratch);
  call.problem.v = v.readable(context.stream, scratch);
  AttentionGradients gradients = {
      .d_out = d_out.readable(context.stream, scratch),
      .first = {},
      .value = results.d_v.written(scratch),
      .statistics = reinterpret_cast<QueryStatistics*>(scratch.data() + statistics_offset),
      .corrections = reinterpret_cast<float*>(scratch.data() + corrections_offset),
      .kept_factor = 1 / (1 - problem.dropout)};
  const StatisticsArguments arguments = {call, gradients.d_out, backward.d_lse,
                                         gradients.statistics,
                                         plans[0].config.general ? 1 : log2_e};
  launch(context.stream, statistics, &arguments);
  for (size_t pass = 0; pass < passes.size(); ++pass) {
    gradients.first = (pass == 0 ? results.d_q : results.d_k).written(scratch);
    passes[pass].run(context.stream, call, gradients,
                     has_whole_chunks(gradients.first, problem.head_size) &&
                         has_whole_chunks(gradients.value, problem.value_size));
  }
  for (const Gradient* gradient : {&results.d_q, &results.d_k, &results.d_v}) {
    gradient->finish(*this, context.stream, scratch);
  }
  return keep_name(plans[0].name());
}

}  // namespace tw::gpu
