// The forward pass. A task takes a chunk of strips through the blocks of keys that they see, with a
// running softmax. It packs each block for itself, so its scratch has a fixed size and no task
// waits for another. Where queries are too few to busy the threads, the keys are split as well.
#include <algorithm>

#include "cpu/attention/forward_worker.h"
#include "cpu/attention/passes.h"
#include "cpu/memory.h"
#include "cpu/threads.h"

namespace tw::cpu {
namespace {

RunningSoftmax take_softmax(const ForwardPlan& plan, Arena& arena) {
  return {arena.take_floats(plan.chunk_rows()),
          arena.take_words(plan.chunk_rows(), plan.kernels.sizes.lanes),
          arena.take_words(plan.chunk_rows(), plan.problem.value_size)};
}

// Takes the softmax over some more keys into `softmax`.
void join(const ForwardPlan& plan, const RunningSoftmax& softmax, const RunningSoftmax& more,
          int rows) {
  const float scale = deferred_scale(plan.problem);
  for (int row = 0; row < rows; ++row) {
    const float peak = larger(softmax.peaks[row], more.peaks[row]);
    const float base = peak == -infinity ? 0 : peak;
    const float kept = std::exp((softmax.peaks[row] - base) * scale);
    const float added = std::exp((more.peaks[row] - base) * scale);
    const auto blend = [&](Words to, Words from, int columns) {
      float* const sums = floats_at(to, row);
      std::transform(sums, sums + columns, floats_at(from, row), sums,
                     [=](float a, float b) { return a * kept + b * added; });
    };
    softmax.peaks[row] = peak;
    blend(softmax.totals, more.totals, plan.kernels.sizes.lanes);
    blend(softmax.sums, more.sums, plan.problem.value_size);
  }
}

void store_results(const ForwardPlan& plan, const Chunk& chunk, const RunningSoftmax& softmax) {
  const Attention& problem = plan.problem;
  const float scale = deferred_scale(problem);
  for (int index = 0; index < chunk.size(); ++index) {
    const Strip& strip = chunk[index];
    RunningSoftmax rows = softmax.from(index * plan.grid.rows());
    plan.kernels.softmax->normalize(rows, strip.rows(), problem.value_size);
    for (int head = 0; head < strip.heads; ++head, rows = rows.from(strip.queries)) {
      store_sums(plan.kernels, rows.sums, strip.queries, problem.value_size,
                 strip_rows(problem.out, strip, head));
      if (problem.lse.data != nullptr) {
        const Matrix lse = strip_rows(problem.lse, strip, head);
        for (int query = 0; query < strip.queries; ++query) {
          static_cast<float*>(lse.data)[query * lse.row_stride] =
              rows.peaks[query] * scale + std::log(*floats_at(rows.totals, query));
        }
      }
    }
  }
}

}  // namespace

bool run_forward(const Kernels& kernels, const Attention& problem, bool may_stream) {
  const ForwardPlan plan = plan_forward(kernels, problem, may_stream);
  const int64_t chunks = plan.head_sets() * plan.chunks;
  const int64_t tasks = chunks * plan.splits;

  // A split's softmax outlives its task.
  Arena worker_size;
  Arena softmax_size;
  [[maybe_unused]] const ForwardWorker measured(plan, worker_size);
  take_softmax(plan, softmax_size);
  const int64_t softmaxes = plan.splits > 1 ? tasks : plan.workers;
  std::byte* const scratch =
      scratch_memory(plan.workers * worker_size.bytes() + softmaxes * softmax_size.bytes());
  const auto softmax_at = [&](int64_t index) {
    Arena arena(scratch + plan.workers * worker_size.bytes() + index * softmax_size.bytes());
    return take_softmax(plan, arena);
  };
  // Under a causal mask the last queries take longest, so they start first.
  const auto chunk_at = [&](int64_t index) {
    Chunk chunk(problem, plan.grid, index / plan.chunks * plan.joined_heads, plan.chunk_strips,
                plan.chunks - 1 - index % plan.chunks);
    chunk.join_key_heads(plan.joined_heads);
    return chunk;
  };

  if (problem.new_k.data != nullptr) {
    append_keys(problem);
  }
  parallel_for(tasks, plan.workers, [&](int64_t task, int worker) {
    const Chunk chunk = chunk_at(task % chunks);
    if (chunk.size() == 0) {
      return;
    }
    const RunningSoftmax softmax = softmax_at(plan.splits > 1 ? task : worker);
    Arena arena(scratch + worker * worker_size.bytes());
    ForwardWorker(plan, arena).attend(chunk, static_cast<int>(task / chunks), softmax);
    if (plan.splits == 1) {
      store_results(plan, chunk, softmax);
    }
  });
  if (plan.splits > 1) {
    const int workers = workers_for(1.0 * tasks * plan.chunk_rows() * problem.value_size);
    parallel_for(chunks, workers, [&](int64_t index, int /*worker*/) {
      const Chunk chunk = chunk_at(index);
      const RunningSoftmax softmax = softmax_at(index);
      for (int split = 1; split < plan.splits; ++split) {
        join(plan, softmax, softmax_at(split * chunks + index), chunk.size() * plan.grid.rows());
      }
      store_results(plan, chunk, softmax);
    });
  }
  return plan.is_streamed;
}

}  // namespace tw::cpu
