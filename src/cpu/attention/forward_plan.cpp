#include "cpu/attention/forward_plan.h"

#include <algorithm>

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

// Splits change the order of sums, so they depend on the sizes alone and not on the threads.
int choose_splits(const ForwardPlan& plan, int64_t strips) {
  const int64_t rows = strips * plan.grid.rows();
  if (rows > least_chunk_rows) {
    return 1;
  }
  const int64_t most =
      smaller<int64_t>(most_split_tasks, most_split_rows / rows) / plan.key_heads();
  return static_cast<int>(
      larger<int64_t>(smaller<int64_t>(plan.extent.keys / least_split_keys, most), 1));
}

int64_t choose_chunks(const ForwardPlan& plan, int64_t strips) {
  const int tasks = plan.workers > 1 ? plan.workers * tasks_per_worker : 1;
  const int rows = plan.grid.rows();
  const int64_t share = std::clamp<int64_t>(strips * plan.key_heads() / tasks,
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
  plan.splits = choose_splits(plan, strips);
  plan.chunks = choose_chunks(plan, strips);
  plan.chunk_strips = static_cast<int>(divide_up(strips, plan.chunks));
  plan.is_streamed = may_stream && strips * plan.grid.rows() <= StreamedKeys::most_rows &&
                     problem.k.column_stride == 1 && problem.v.column_stride == 1;
  return plan;
}

}  // namespace tw::cpu
