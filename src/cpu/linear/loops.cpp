// Rows are prepared a batch at a time. Then each task takes a run of strips through all of K, for
// all of the batch or, if the strips are too few to go round, for a part of it. A strip comes from
// memory for the first group of rows, and from the L2 cache for the rest.
#include "cpu/linear/loops.h"

#include <algorithm>

#include "cpu/memory.h"
#include "cpu/threads.h"

namespace tw::cpu {
namespace {

// A group's sums take half of a small L1 cache.
constexpr int64_t max_group_rows = 64;

constexpr int64_t max_batch_bytes = 4 << 20;

// Each worker prepares up to this many rows for itself, which is quicker than a second fork.
constexpr int64_t max_private_rows = 2;

// Weights of up to this size stay in L2, beside that many rows.
constexpr int64_t max_cached_bytes = 512 << 10;
constexpr int64_t cached_rows = 32;

// Taking a task and waiting for its first weights costs about a fortieth of this.
constexpr double min_task_cycles = 200000;

struct Range {
  int64_t begin;
  int64_t end;

  [[nodiscard]] int64_t size() const { return end - begin; }

  // One of `parts` nearly equal parts.
  [[nodiscard]] Range part(int64_t parts, int64_t index) const {
    return {begin + size() * index / parts, begin + size() * (index + 1) / parts};
  }
};

// How a batch is shared out.
struct Plan {
  int workers = 1;
  int64_t strips = 0;
  int64_t across = 1;  // runs of strips in a round
  int64_t rounds = 1;
  int64_t down = 1;  // parts of the batch

  Plan(const Weights& weights, int64_t rows) : strips(weights.strips) {
    // Memory gives a core about 8 bytes in a cycle, and a row takes about a cycle for a cache line.
    const double cycles = static_cast<double>(strips * weights.strip_bytes) *
                          (1.0 / 8 + static_cast<double>(rows) / cache_line);
    workers = workers_for(cycles);
    if (workers == 1) {
      return;
    }
    across = std::min<int64_t>(workers, strips);
    down = std::min(divide_up(rows, max_group_rows), divide_up(8 * workers, strips));
    while (strips >> rounds >= across &&
           cycles >= min_task_cycles * static_cast<double>(across << rounds)) {
      ++rounds;
    }
  }

  [[nodiscard]] int64_t tasks() const { return rounds * across * down; }

  // Each round takes half of the strips that are left, so that workers of any speed end together.
  [[nodiscard]] Range strips_of(int64_t task) const {
    const int64_t run = task / down;
    const int64_t round = run / across;
    return Range{start_of(round), start_of(round + 1)}.part(across, run % across);
  }

 private:
  [[nodiscard]] int64_t start_of(int64_t round) const {
    if (round == 0 || round == rounds) {
      return round == 0 ? 0 : strips;
    }
    return strips - (strips >> round) / across * across;
  }
};

// Rows of x, and where they lie once they are prepared.
struct Rows {
  Range range;
  std::byte* prepared;
  int64_t stride;

  [[nodiscard]] Rows part(int64_t parts, int64_t index) const {
    const Range own = range.part(parts, index);
    return {own, prepared + (own.begin - range.begin) * stride, stride};
  }
};

void prepare(const Layer& layer, const Rows& rows, std::byte* buffer) {
  for (int64_t row = 0; row < rows.range.size(); ++row) {
    layer.prepare(rows.range.begin + row, buffer, rows.prepared + row * rows.stride);
  }
}

void multiply(const Layer& layer, const Rows& rows, Range strips) {
  // With a spare row, which Weights::store may read into.
  alignas(cache_line) std::array<StripSums, max_group_rows + 1> memory;
  const int64_t groups = divide_up(rows.range.size(), max_group_rows);
  for (int64_t strip = strips.begin; strip < strips.end; ++strip) {
    for (int64_t index = 0; index < groups; ++index) {
      const auto [group, prepared, stride] = rows.part(groups, index);
      const std::span sums(memory.data(), group.size());
      layer.prefetch_outputs(group.begin, group.size(), strip);
      layer.weights.linear_kernels.clear(sums);
      layer.weights.multiply({prepared, stride, group.size()}, strip, sums.data());
      layer.finish(sums, group.begin, strip, prepared);
    }
  }
}

void run_with_private_rows(const Layer& layer, Range batch) {
  const Plan plan(layer.weights, batch.size());
  const int64_t worker_bytes = batch.size() * layer.prepared_bytes + layer.buffer_bytes;
  std::byte* scratch = scratch_memory(plan.workers * worker_bytes);
  parallel_for(plan.tasks(), plan.workers, [=](int64_t task, int worker) {
    const Rows rows = {batch, scratch + worker * worker_bytes, layer.prepared_bytes};
    const Range strips = plan.strips_of(task);
    layer.weights.prefetch(strips.begin);
    if (task == worker) {
      prepare(layer, rows, rows.prepared + batch.size() * rows.stride);
    }
    multiply(layer, rows, strips);
  });
}

void run_with_shared_rows(const Layer& layer, Range batch) {
  const Plan plan(layer.weights, batch.size());
  const int64_t buffers_bytes = plan.workers * layer.buffer_bytes;
  std::byte* scratch = scratch_memory(buffers_bytes + batch.size() * layer.prepared_bytes);
  const Rows rows = {batch, scratch + buffers_bytes, layer.prepared_bytes};
  parallel_for(plan.workers, plan.workers, [=](int64_t part, int worker) {
    prepare(layer, rows.part(plan.workers, part), scratch + worker * layer.buffer_bytes);
  });
  parallel_for(plan.tasks(), plan.workers, [=](int64_t task, int /*worker*/) {
    const Range strips = plan.strips_of(task);
    layer.weights.prefetch(strips.begin);
    multiply(layer, rows.part(plan.down, task % plan.down), strips);
  });
}

// Each task takes a few rows through all the strips, so no row leaves the core that prepared it.
void run_by_rows(const Layer& layer) {
  const Plan plan(layer.weights, layer.m);
  const int64_t tasks = divide_up(layer.m, cached_rows);
  const int64_t worker_bytes = cached_rows * layer.prepared_bytes + layer.buffer_bytes;
  std::byte* scratch = scratch_memory(plan.workers * worker_bytes);
  parallel_for(tasks, plan.workers, [=](int64_t task, int worker) {
    const Rows rows = {Range{0, layer.m}.part(tasks, task), scratch + worker * worker_bytes,
                       layer.prepared_bytes};
    prepare(layer, rows, rows.prepared + cached_rows * rows.stride);
    multiply(layer, rows, {0, plan.strips});
  });
}

}  // namespace

void run_layer(const Layer& layer) {
  if (layer.weights.strips * layer.weights.strip_bytes <= max_cached_bytes &&
      layer.m >= 2 * cached_rows * Plan(layer.weights, layer.m).workers) {
    return run_by_rows(layer);
  }
  const int64_t most_rows = std::max<int64_t>(max_batch_bytes / layer.prepared_bytes, 1);
  const int64_t batches = divide_up(layer.m, most_rows);
  for (int64_t index = 0; index < batches; ++index) {
    const Range batch = Range{0, layer.m}.part(batches, index);
    (batch.size() <= max_private_rows ? run_with_private_rows : run_with_shared_rows)(layer, batch);
  }
}

}  // namespace tw::cpu
