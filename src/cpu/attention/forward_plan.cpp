#include "cpu/attention/forward_plan.h"

#include <algorithm>
#include <cmath>

#include "cpu/attention/chunk.h"
#include "cpu/attention/streamed.h"
#include "cpu/threads.h"

namespace tw::cpu {
namespace {

constexpr int strip_height = 32;

// Packing a block takes as long as about ten rows do. A larger chunk would not stay in the L2
// cache.
constexpr int least_chunk_rows = 128;
constexpr int most_chunk_rows = 512;

constexpr int tasks_per_worker = 4;
constexpr int least_split_keys = 1024;
constexpr int most_split_tasks = 128;
constexpr int most_split_rows = 4096;  // which bounds the scratch

// Memory is fast only for long runs. Where those of one head are short but the heads lie side by
// side, as in [B, S, H, D] or in small pages, a task streams several heads together.
int choose_joined_heads(const ForwardPlan& plan, int64_t strips) {
  const Attention& problem = plan.problem;
  const bool has_short_runs = std::abs(problem.k.inner_stride) < std::abs(problem.k.row_stride) ||
                              (problem.page_table.exists() && problem.key_rows < block_keys);
  const bool heads_see_alike = problem.mask.data == nullptr && problem.block_mask.data == nullptr;
  const bool is_in_place = !problem.page_table.exists() || problem.key_rows % granule_keys == 0;
  if (!plan.is_streamed || !is_in_place || strips > 1 || !has_short_runs || !heads_see_alike ||
      plan.extent.all_keys < least_split_keys) {
    return 1;
  }
  int heads = smaller(problem.key_heads, Chunk::most_strips);
  while (problem.key_heads % heads != 0) {
    --heads;
  }
  return heads;
}

// Splits change the order of sums, so they depend on the sizes alone and not on the threads.
int choose_splits(const ForwardPlan& plan, int64_t strips) {
  const int64_t rows = strips * plan.grid.rows();
  if (rows > least_chunk_rows) {
    return 1;
  }
  const int64_t most =
      smaller<int64_t>(most_split_tasks, most_split_rows / rows / plan.joined_heads) /
      plan.head_sets();
  // One worker merges all splits of joined heads, so their number grows only as a root.
  const int keys = plan.extent.keys;
  const int wanted = plan.joined_heads == 1
                         ? keys / least_split_keys
                         : smaller(keys / block_keys, static_cast<int>(std::sqrt(keys / 64)));
  return static_cast<int>(larger<int64_t>(smaller<int64_t>(wanted, most), 1));
}

int64_t choose_chunks(const ForwardPlan& plan, int64_t strips) {
  const int tasks = plan.workers > 1 ? plan.workers * tasks_per_worker : 1;
  const int rows = plan.grid.rows();
  const int64_t share = std::clamp<int64_t>(strips * plan.head_sets() / tasks,
                                            least_chunk_rows / rows, most_chunk_rows / rows);
  return divide_up(strips, smaller<int64_t>(share, Chunk::most_strips));
}

}  // namespace

ForwardPlan plan_forward(const Kernels& kernels, const Attention& problem, bool may_stream) {
  const Extent extent = check_sequences(problem);
  ForwardPlan plan = {kernels, problem, extent,
                      StripGrid(problem, extent.queries, strip_height, true)};
  const int64_t strips = larger<int64_t>(plan.grid.count(extent.queries), 1);
  plan.workers = workers_for(extent.cycles(kernels, problem));
  plan.is_streamed = may_stream && strips * plan.grid.rows() <= StreamedKeys::most_rows &&
                     problem.k.column_stride == 1 && problem.v.column_stride == 1;
  plan.joined_heads = choose_joined_heads(plan, strips);
  plan.splits = choose_splits(plan, strips);
  plan.chunks = choose_chunks(plan, strips);
  plan.chunk_strips = static_cast<int>(divide_up(strips, plan.chunks));
  return plan;
}

}  // namespace tw::cpu
