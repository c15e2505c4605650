// Attention on a GPU: append to the cache, copy what the main loop cannot read, quantise if asked,
// run the loop, and merge the results of split keys. Kernels and scratch memory are in hand before
// the first launch.
#include <optional>

#include "core/dtype.h"
#include "gpu/attention_kernels.h"
#include "gpu/attention_launch.h"
#include "select/config_text.h"

namespace tw::gpu {
namespace {

Launch merge_launch(Gpu& gpu, const Attention& problem, DType a, DType b, int parts) {
  const int warps = parts >= row_kernel_warps ? row_kernel_warps : 1;
  const int value_size = select::padded_head_size(problem.value_size);
  Launch launch = row_launch(gpu, merge_kernel(problem.out.dtype, a, b, value_size, warps), problem,
                             problem.heads, warps * gpu.target().lanes);
  launch.shared_bytes = warps == 1 ? 0 : 4 * (value_size * warps + 2 * launch.threads);
  return launch;
}

// The results of each split of the keys, and their merge.
class Splits {
 public:
  Splits(Gpu& gpu, ScratchLayout& scratch, const Attention& problem, int count)
      : gpu_(gpu),
        count_(count),
        launch_(merge_launch(gpu, problem, DType::f32, DType::f32, count)) {
    const size_t rows = size_t{1} * count * problem.batch * problem.heads * problem.queries;
    out_offset_ = scratch.reserve(rows * problem.value_size * sizeof(float));
    lse_offset_ = scratch.reserve(rows * 2 * sizeof(float));
  }

  // The problem that the main loop is to solve instead.
  [[nodiscard]] AttentionCall redirect(AttentionCall call, char* scratch) const {
    Attention& problem = call.problem;
    const auto dense = [&](size_t offset, int64_t length) {
      const int64_t head = problem.queries * length;
      return Matrix{scratch + offset, DType::f32, length, 1, problem.heads * head, head};
    };
    problem.out = dense(out_offset_, problem.value_size);
    problem.lse = dense(lse_offset_, 2);
    return call;
  }

  void merge(tw_stream stream, const AttentionCall& call, const Attention& parts) const {
    const auto second = [&](Matrix matrix) {
      matrix.data = static_cast<float*>(matrix.data) + parts.batch * matrix.outer_stride;
      return matrix;
    };
    const MergeArguments arguments = {
        call, count_, parts.out, parts.lse, second(parts.out), second(parts.lse), true};
    gpu_.launch(stream, launch_, &arguments);
  }

 private:
  Gpu& gpu_;
  int count_;
  Launch launch_;
  size_t out_offset_;
  size_t lse_offset_;
};

class Quantizer {
 public:
  Quantizer(Gpu& gpu, ScratchLayout& scratch, const Attention& problem, int value_size)
      : gpu_(gpu),
        queries_(
            tile_grid(1, divide_up(problem.queries, block), 1, {problem.batch, problem.heads})),
        keys_(tile_grid(1, divide_up(problem.keys, block), 1, {problem.batch, problem.key_heads})) {
    // Where a sequence after the last would begin.
    const Sequence end = {.first_query = problem.query_rows, .first_key = problem.key_rows};
    query_blocks_ = EightBitOperands::first_query_block(problem, problem.batch, end);
    key_blocks_ = EightBitOperands::first_key_block(problem, problem.batch, end);
    const size_t query_rows = size_t{1} * problem.heads * query_blocks_ * block;
    const size_t key_blocks = size_t{1} * problem.key_heads * key_blocks_;
    const int64_t key_slots = int64_t{problem.batch} * problem.key_heads;
    q_ = scratch.reserve(query_rows * block);
    k_ = scratch.reserve(key_blocks * block * block);
    v_ = scratch.reserve(key_blocks * value_size * block);
    query_scales_ = scratch.reserve(query_rows * sizeof(EightBitOperands::QueryScale));
    key_scales_ = scratch.reserve(key_blocks * sizeof(EightBitOperands::KeyScales));
    key_means_ = scratch.reserve(key_slots * block * info(problem.k.dtype).size);

    const auto launch = [&](const KernelSource& kernel, int64_t blocks) {
      return Launch{.function = gpu.function(kernel),
                    .threads = EightBitOperands::threads,
                    .shared_bytes = EightBitOperands::shared_bytes,
                    .clusters = tile_grid(blocks, 1, 1, {}).count};
    };
    means_ = launch(key_means_kernel(problem.q.dtype), key_slots);
    quantize_ = launch(quantize_kernel(problem.q.dtype, value_size),
                       queries_.count + int64_t{2} * keys_.count);
  }

  [[nodiscard]] EightBitOperands run(tw_stream stream, const AttentionCall& call,
                                     char* scratch) const {
    const QuantizeArguments arguments = {
        call,
        {.query_blocks = query_blocks_,
         .key_blocks = key_blocks_,
         .q = reinterpret_cast<int8_t*>(scratch + q_),
         .k = reinterpret_cast<int8_t*>(scratch + k_),
         .v = reinterpret_cast<uint8_t*>(scratch + v_),
         .query_scales = reinterpret_cast<EightBitOperands::QueryScale*>(scratch + query_scales_),
         .key_scales = reinterpret_cast<EightBitOperands::KeyScales*>(scratch + key_scales_),
         .key_means = scratch + key_means_},
        queries_,
        keys_};
    gpu_.launch(stream, means_, &arguments);
    gpu_.launch(stream, quantize_, &arguments);
    return arguments.operands;
  }

 private:
  static constexpr int block = EightBitOperands::block;

  Gpu& gpu_;
  TileGrid queries_;
  TileGrid keys_;
  int query_blocks_;
  int key_blocks_;
  size_t q_, k_, v_, query_scales_, key_scales_, key_means_;  // offsets in the scratch memory
  Launch means_;
  Launch quantize_;
};

}  // namespace

const char* Gpu::attention(const Context& context, const Attention& problem) {
  report_fault();
  const select::AttentionPlan plan = select::pick_attention(problem, target(), context.kernel);
  const AttentionLaunch loop(*this, problem, plan,
                             plan.splits > 1 ? DType::f32 : problem.out.dtype);
  ScratchLayout layout;
  const Operand q = query_operand(*this, layout, problem, problem.q, problem.head_size);
  const Operand k = key_operand(*this, layout, problem, problem.k, problem.head_size);
  const Operand v = key_operand(*this, layout, problem, problem.v, problem.value_size);
  std::optional<Launch> append;
  std::optional<Quantizer> quantizer;
  std::optional<Splits> splits;
  if (problem.new_k.data != nullptr) {
    append = row_launch(*this, append_kernel(problem.k.dtype), problem, problem.key_heads,
                        target().lanes);
  }
  if (plan.config.eight_bit) {
    quantizer.emplace(*this, layout, problem, plan.config.value_size);
  }
  if (plan.splits > 1) {
    splits.emplace(*this, layout, problem, plan.splits);
  }
  AttentionCall call = describe_call(*this, problem);
  const Scratch scratch(*this, context, layout.bytes());

  if (append) {
    launch(context.stream, *append, &call);
  }
  call.problem.q = q.readable(context.stream, scratch);
  call.problem.k = k.readable(context.stream, scratch);
  call.problem.v = v.readable(context.stream, scratch);
  const EightBitOperands eight_bit =
      quantizer ? quantizer->run(context.stream, call, scratch.data()) : EightBitOperands{};
  const AttentionCall parts = splits ? splits->redirect(call, scratch.data()) : call;
  loop.run(context.stream, parts, {}, has_whole_chunks(parts.problem.out, problem.value_size),
           eight_bit);
  if (splits) {
    splits->merge(context.stream, call, parts.problem);
  }
  return keep_name(plan.name());
}

const char* Gpu::attention_merge(const Context& context, const AttentionMerge& merge) {
  report_fault();
  select::parse_loop(context.kernel, target());
  Attention problem;
  problem.batch = merge.batch;
  problem.heads = merge.heads;
  problem.key_heads = merge.heads;
  problem.queries = merge.queries;
  problem.value_size = merge.value_size;
  problem.out = merge.out;
  problem.lse = merge.lse;
  const MergeArguments arguments = {
      describe_call(*this, problem), 2, merge.out_a, merge.lse_a, merge.out_b, merge.lse_b, false};
  launch(context.stream, merge_launch(*this, problem, merge.out_a.dtype, merge.out_b.dtype, 2),
         &arguments);
  return "portable";
}

}  // namespace tw::gpu
