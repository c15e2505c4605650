#include "cpu/attention/backward_plan.h"

#include <algorithm>
#include <numeric>

#include "cpu/attention/chunk.h"
#include "cpu/threads.h"

namespace tw::cpu {
namespace {

constexpr int strip_height = 64;  // the depth of the products for d_k and d_v
constexpr int most_chunk_rows = 512;
constexpr int tasks_per_worker = 4;

// Each part costs a set of sums, so there are only as many as keep the workers evenly busy.
int choose_parts(const BackwardPlan& plan, int64_t strips) {
  const int64_t even = plan.workers / std::gcd(plan.workers, plan.key_heads());
  const int64_t plenty = divide_up(plan.workers * tasks_per_worker, plan.key_heads());
  return static_cast<int>(std::min({even, plenty, strips}));
}

}  // namespace

BackwardPlan plan_backward(const Kernels& kernels, const AttentionBackward& problem) {
  const Attention& forward = problem.forward;
  const Extent extent = check_sequences(forward);
  BackwardPlan plan = {kernels, problem, forward, extent,
                       StripGrid(forward, extent.queries, strip_height, false)};
  const int64_t strips = larger<int64_t>(plan.grid.count(extent.queries), 1);
  plan.workers = workers_for(2.5 * extent.cycles(kernels, forward));
  plan.parts = choose_parts(plan, strips);
  const int most = smaller(most_chunk_rows / plan.grid.rows(), Chunk::most_strips);
  const int64_t chunks = round_up(divide_up(strips, most), plan.parts > 1 ? 2 * plan.parts : 1);
  plan.chunk_strips = static_cast<int>(divide_up(strips, chunks));
  return plan;
}

}  // namespace tw::cpu
