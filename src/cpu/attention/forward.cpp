// The forward pass. A task takes a chunk of strips through the blocks of keys that they see, with a
// running softmax. It packs each block for itself, so its scratch has a fixed size and no task
// waits for another. Where queries are too few to busy the threads, the keys are split as well.
#include <algorithm>
#include <cstring>

#include "cpu/attention/chunk.h"
#include "cpu/attention/passes.h"
#include "cpu/attention/products.h"
#include "cpu/attention/softmax.h"
#include "cpu/memory.h"
#include "cpu/threads.h"

namespace tw::cpu {
namespace {

constexpr int strip_height = 32;
constexpr int chunk_rows = 512;  // packing a block takes as long as about ten rows do
constexpr int least_chunk_rows = 128;
constexpr int tasks_per_worker = 4;
constexpr int split_keys = 1024;  // at the least
constexpr int most_split_tasks = 128;

struct Plan {
  const Kernels& kernels;
  const Attention& problem;
  Extent extent;
  StripGrid grid;
  int workers = 1;
  int chunk_strips = 1;
  int64_t chunks = 0;  // for each key head
  int splits = 1;

  [[nodiscard]] int64_t key_heads() const { return int64_t{problem.batch} * problem.key_heads; }
  [[nodiscard]] int rows() const { return chunk_strips * grid.rows(); }
};

// Splits change the order of sums, so they depend on the sizes alone and not on the threads.
Plan make_plan(const Kernels& kernels, const Attention& problem) {
  const Extent extent = check_sequences(problem);
  Plan plan = {kernels, problem, extent, StripGrid(problem, extent.queries, strip_height, true)};
  const int64_t words = kernels.words_in(problem.head_size + problem.value_size);
  const double vectors = extent.pairs * problem.heads + 8 * extent.all_keys * problem.key_heads;
  plan.workers = workers_for(vectors * static_cast<double>(words + 16) / (2 * kernels.sizes.lanes));

  const int64_t strips = plan.grid.count(extent.queries);
  const int rows = plan.grid.rows();
  if (strips * rows <= least_chunk_rows) {
    plan.splits = static_cast<int>(larger<int64_t>(
        smaller<int64_t>(extent.keys / split_keys, most_split_tasks / plan.key_heads()), 1));
  }
  const int64_t share =
      strips * plan.key_heads() / (plan.workers > 1 ? plan.workers * tasks_per_worker : 1);
  const int64_t most = smaller<int64_t>(
      std::clamp<int64_t>(share, least_chunk_rows / rows, chunk_rows / rows), Chunk::most_strips);
  plan.chunks = divide_up(strips, most);
  plan.chunk_strips = static_cast<int>(divide_up(strips, larger<int64_t>(plan.chunks, 1)));
  return plan;
}

RunningSoftmax take_softmax(const Plan& plan, Arena& arena) {
  return {arena.take_floats(plan.rows()), arena.take_words(plan.rows(), plan.kernels.sizes.lanes),
          arena.take_words(plan.rows(), plan.problem.value_size)};
}

// One worker's scratch, and the steps that use it.
class Worker {
 public:
  Worker(const Plan& plan, Arena& arena)
      : plan_(plan),
        queries_(arena.take_words(plan.rows(), plan.kernels.words_in(plan.problem.head_size))),
        scores_(arena.take_words(plan.grid.rows(), keys_in_block())),
        keys_(plan.kernels, plan.problem.head_size, keys_in_block(), arena),
        values_(plan.kernels, plan.problem.value_size, keys_in_block(), arena),
        buffer_(arena.take(plan.problem.page_table.exists() ? KeyRows::buffer_bytes : 0)) {}

  void attend(const Chunk& chunk, int split, const RunningSoftmax& softmax) const {
    const Attention& problem = plan_.problem;
    start(chunk, softmax);
    const KeyRows keys(problem, problem.k, problem.head_size, chunk[0], buffer_);
    const KeyRows values(problem, problem.v, problem.value_size, chunk[0], buffer_);
    const auto pack = [&](const Runs& runs) {
      keys_.pack(keys, runs);
      values_.pack(values, runs);
    };
    Prefetcher ahead;
    const auto step = [&](int index, const Runs& runs) {
      const int row = index * plan_.grid.rows();
      const Strip& strip = chunk[index];
      keys_.multiply(queries_.from(row, 0), strip.rows(), runs, scores_, ahead);
      plan_.kernels.softmax->weigh({problem, strip, runs, scores_}, softmax.from(row));
      values_.multiply(scores_, strip.rows(), runs, softmax.sums.from(row, 0), ahead);
    };
    const SeenBlocks blocks = chunk.blocks();
    const int end = blocks.count() * (split + 1) / plan_.splits;
    for (int index = blocks.count() * split / plan_.splits; index < end; ++index) {
      chunk.visit(blocks[index], pack, step);
    }
  }

 private:
  [[nodiscard]] int keys_in_block() const { return smaller(plan_.extent.keys, block_keys); }

  void start(const Chunk& chunk, const RunningSoftmax& softmax) const {
    const int rows = chunk.size() * plan_.grid.rows();
    std::fill_n(softmax.peaks, rows, -infinity);
    std::memset(softmax.totals.data, 0, rows * softmax.totals.stride);
    std::memset(softmax.sums.data, 0, rows * softmax.sums.stride);
    for (int index = 0; index < chunk.size(); ++index) {
      const Strip& strip = chunk[index];
      for (int head = 0; head < strip.heads; ++head) {
        plan_.kernels.pack_rows(as_lines(strip_rows(plan_.problem.q, strip, head), strip.queries,
                                         plan_.problem.head_size),
                                queries_.from(index * plan_.grid.rows() + head * strip.queries, 0));
      }
    }
  }

  const Plan& plan_;
  Words queries_;
  Words scores_;
  KeyColumns keys_;
  KeyDepth values_;
  std::byte* buffer_;
};

// Takes the softmax over some more keys into `softmax`.
void join(const Plan& plan, const RunningSoftmax& softmax, const RunningSoftmax& more, int rows) {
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

void store_results(const Plan& plan, const Chunk& chunk, const RunningSoftmax& softmax) {
  const Attention& problem = plan.problem;
  for (int index = 0; index < chunk.size(); ++index) {
    const Strip& strip = chunk[index];
    RunningSoftmax rows = softmax.from(index * plan.grid.rows());
    plan.kernels.softmax->normalize(problem, rows, strip.rows());
    for (int head = 0; head < strip.heads; ++head, rows = rows.from(strip.queries)) {
      store_sums(plan.kernels, rows.sums, strip.queries, problem.value_size,
                 strip_rows(problem.out, strip, head));
      if (problem.lse.data != nullptr) {
        const Matrix lse = strip_rows(problem.lse, strip, head);
        for (int query = 0; query < strip.queries; ++query) {
          static_cast<float*>(lse.data)[query * lse.row_stride] = rows.peaks[query];
        }
      }
    }
  }
}

}  // namespace

std::string_view run_forward(const Kernels& kernels, const Attention& problem) {
  const Plan plan = make_plan(kernels, problem);
  const int64_t chunks = plan.key_heads() * plan.chunks;
  const int64_t tasks = chunks * plan.splits;

  // A split's softmax outlives its task.
  Arena worker_size;
  Arena softmax_size;
  [[maybe_unused]] const Worker measured(plan, worker_size);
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
    return Chunk(problem, plan.grid, index / plan.chunks, plan.chunk_strips,
                 plan.chunks - 1 - index % plan.chunks);
  };

  if (problem.new_k.data != nullptr) {
    append_keys(problem);
  }
  parallel_for(tasks, plan.workers, [&](int64_t task, int worker) {
    const Chunk chunk = chunk_at(task / plan.splits);
    if (chunk.size() == 0) {
      return;
    }
    const RunningSoftmax softmax = softmax_at(plan.splits > 1 ? task : worker);
    Arena arena(scratch + worker * worker_size.bytes());
    Worker(plan, arena).attend(chunk, static_cast<int>(task % plan.splits), softmax);
    if (plan.splits == 1) {
      store_results(plan, chunk, softmax);
    }
  });
  if (plan.splits > 1) {
    const int workers = workers_for(1.0 * tasks * plan.rows() * problem.value_size);
    parallel_for(chunks, workers, [&](int64_t index, int /*worker*/) {
      const Chunk chunk = chunk_at(index);
      const RunningSoftmax softmax = softmax_at(index * plan.splits);
      for (int split = 1; split < plan.splits; ++split) {
        join(plan, softmax, softmax_at(index * plan.splits + split),
             chunk.size() * plan.grid.rows());
      }
      store_results(plan, chunk, softmax);
    });
  }
  return "tiled";
}

}  // namespace tw::cpu
