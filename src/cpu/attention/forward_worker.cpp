#include "cpu/attention/forward_worker.h"

#include <algorithm>
#include <cstring>

#include "cpu/attention/streamed.h"
#include "cpu/matmul/block.h"

namespace tw::cpu {

ForwardWorker::ForwardWorker(const ForwardPlan& plan, Arena& arena)
    : plan_(plan),
      queries_(arena.take_words(plan.chunk_rows(), plan.kernels.words_in(plan.problem.head_size))),
      scores_(arena.take_words(plan.joined_heads * plan.grid.rows(), plan.extent.keys_in_block())),
      keys_(plan.kernels, plan.problem.head_size, plan.extent, arena),
      values_(plan.kernels, plan.problem.value_size, plan.extent, arena),
      buffer_(arena.take(plan.problem.page_table.exists() ? KeyRows::buffer_bytes : 0)) {}

void ForwardWorker::attend(const Chunk& chunk, int split, const RunningSoftmax& softmax) const {
  const Attention& problem = plan_.problem;
  start(chunk, softmax);
  const SeenBlocks blocks = chunk.blocks();
  const int begin = blocks.count() * split / plan_.splits;
  const int end = blocks.count() * (split + 1) / plan_.splits;
  if (begin == end) {
    return;
  }
  const Strip& first = chunk[0];
  const Task task = {chunk,
                     softmax,
                     {problem, problem.k, problem.head_size, first.batch, first.key_head, buffer_},
                     {problem, problem.v, problem.value_size, first.batch, first.key_head, buffer_},
                     smaller((blocks[end - 1] + 1) * block_keys, first.sequence.keys)};
  for (int index = begin; index < end; ++index) {
    if (plan_.is_streamed) {
      attend_streamed(task, blocks[index]);
    } else {
      attend_packed(task, blocks[index]);
    }
  }
}

void ForwardWorker::start(const Chunk& chunk, const RunningSoftmax& softmax) const {
  const Attention& problem = plan_.problem;
  const int rows = chunk.size() * plan_.grid.rows();
  std::fill_n(softmax.peaks, rows, -infinity);
  std::memset(softmax.totals.data, 0, rows * softmax.totals.stride);
  std::memset(softmax.sums.data, 0, rows * softmax.sums.stride);
  for (int index = 0; index < chunk.size(); ++index) {
    const Strip& strip = chunk[index];
    for (int head = 0; head < strip.heads; ++head) {
      plan_.kernels.pack_rows(
          as_lines(strip_rows(problem.q, strip, head), strip.queries, problem.head_size),
          queries_.from(index * plan_.grid.rows() + head * strip.queries, 0));
    }
  }
}

// Either product has about as many steps as the one with a column for each key.
Prefetcher ForwardWorker::fetch_next_block(const Task& task, const KeyRows& from, int block) const {
  const Kernels& kernels = plan_.kernels;
  const int key = (block + 1) * block_keys;
  Prefetcher ahead;
  if (key < task.end && plan_.problem.block_mask.data == nullptr) {
    const Lines lines = from.in_page(key, smaller(block_keys, task.end - key));
    const Product product = {.a = {},
                             .b = {},
                             .rows = task.chunk.size() * plan_.grid.rows(),
                             .columns = block_keys,
                             .words = kernels.words_in(lines.depth),
                             .sums = {}};
    prefetch(ahead, lines, info(kernels.dtype).size, count_steps(kernels, product));
  }
  return ahead;
}

void ForwardWorker::attend_packed(const Task& task, int block) const {
  const auto pack = [&](const Runs& runs) {
    keys_.pack(task.keys, runs);
    values_.pack(task.values, runs);
  };
  Prefetcher next_keys = fetch_next_block(task, task.keys, block);
  Prefetcher next_values = fetch_next_block(task, task.values, block);
  task.chunk.visit(block, pack, [&](int index, const Runs& runs) {
    const int row = index * plan_.grid.rows();
    const Strip& strip = task.chunk[index];
    const RunningSoftmax softmax = task.softmax.from(row);
    keys_.multiply(queries_.from(row, 0), strip.rows(), runs, scores_, next_keys);
    plan_.kernels.softmax->weigh({plan_.problem, strip, runs, scores_}, softmax);
    values_.multiply(scores_, strip.rows(), runs, softmax.sums, next_values);
  });
}

// Joined heads see the same keys, and take each product together.
void ForwardWorker::attend_streamed(const Task& task, int block) const {
  const int heads = plan_.joined_heads;
  const int rows = plan_.grid.rows();
  for (int index = 0; index < task.chunk.size(); index += heads) {
    const Strip& strip = task.chunk[index];
    const Granules seen = seen_granules(plan_.problem, strip, block);
    if (seen == 0) {
      continue;
    }
    const Runs runs(strip.sequence, block, seen);
    const RunningSoftmax softmax = task.softmax.from(index * rows);
    const StreamedRows shape = {.heads = heads, .rows = strip.rows(), .spacing = rows};
    StreamedKeys(plan_.kernels, task.keys, shape, task.end)
        .score(queries_.from(index * rows, 0), runs, scores_);
    for (int head = 0; head < heads; ++head) {
      plan_.kernels.softmax->weigh(
          {plan_.problem, task.chunk[index + head], runs, scores_.from(head * rows, 0)},
          softmax.from(head * rows));
    }
    StreamedKeys(plan_.kernels, task.values, shape, task.end)
        .add_values(scores_, runs, softmax.sums);
  }
}

}  // namespace tw::cpu
