// The backward pass. As in the forward one, a chunk of strips goes through the blocks that it sees,
// and so finishes its rows of d_q. The sums for d_k and d_v last as long as a task, which takes all
// the chunks of a key head in order. Where key heads are too few for the threads, their chunks are
// dealt into parts with sums of their own. No order of additions is left to chance.
#include "cpu/attention/backward_worker.h"
#include "cpu/attention/passes.h"
#include "cpu/memory.h"
#include "cpu/threads.h"

namespace tw::cpu {
namespace {

// The sums grow with the sequence, so a thread does not keep scratch of more than this a worker.
constexpr int64_t most_kept_bytes = 4 << 20;

void clear_rows(const Kernels& kernels, const Matrix& matrix, int batch, int head, Range rows,
                int columns) {
  static constexpr std::array<std::byte, TW_MAX_HEAD_SIZE* word_bytes> zeros = {};
  if (rows.begin < rows.end) {
    store_sums(kernels, {zeros.data(), 0}, rows.end - rows.begin, columns,
               head_rows(matrix, batch, head, rows.begin));
  }
}

// Rows outside a sequence get zeros. Packed sequences abut, so only the outermost have any.
void clear_unused_rows(const BackwardPlan& plan, int batch, int key_head,
                       const Sequence& sequence) {
  const Attention& forward = plan.forward;
  const auto clear_around = [&](const Matrix& matrix, int head, int columns, Range used, int rows,
                                bool is_packed) {
    if (!is_packed || batch == 0) {
      clear_rows(plan.kernels, matrix, batch, head, {0, used.begin}, columns);
    }
    if (!is_packed || batch == forward.batch - 1) {
      clear_rows(plan.kernels, matrix, batch, head, {used.end, rows}, columns);
    }
  };
  const Range queries = {sequence.first_query, sequence.first_query + sequence.queries};
  const Range keys = {sequence.first_key, sequence.first_key + sequence.keys};
  const int group = forward.heads / forward.key_heads;
  for (int head = key_head * group; head < (key_head + 1) * group; ++head) {
    clear_around(plan.problem.d_q, head, forward.head_size, queries, forward.query_rows,
                 forward.query_starts.exists());
  }
  clear_around(plan.problem.d_k, key_head, forward.head_size, keys, forward.key_rows,
               forward.key_starts.exists());
  clear_around(plan.problem.d_v, key_head, forward.value_size, keys, forward.key_rows,
               forward.key_starts.exists());
}

// Chunks are dealt back and forth, which evens out the parts under a causal mask.
void run_part(const BackwardPlan& plan, const BackwardWorker& worker, int64_t batch_head, int part,
              const KeySums& sums) {
  for (int64_t round = 0;; ++round) {
    const int64_t index = round * plan.parts + (round % 2 == 0 ? part : plan.parts - 1 - part);
    const Chunk chunk(plan.forward, plan.grid, batch_head, plan.chunk_strips, index);
    if (chunk.size() == 0) {
      return;
    }
    worker.differentiate(chunk, sums);
  }
}

}  // namespace

void run_backward(const Kernels& kernels, const AttentionBackward& problem) {
  const BackwardPlan plan = plan_backward(kernels, problem);
  const Attention& forward = problem.forward;
  const int64_t tasks = plan.key_heads() * plan.parts;
  const auto workers = static_cast<int>(smaller<int64_t>(plan.workers, tasks));

  // A part's sums outlive its task.
  Arena worker_size;
  Arena sums_size;
  [[maybe_unused]] const BackwardWorker measured_worker(plan, worker_size);
  [[maybe_unused]] const KeySums measured_sums(plan, sums_size);
  const int64_t bytes =
      workers * worker_size.bytes() + (plan.parts > 1 ? tasks : workers) * sums_size.bytes();
  const Memory own = bytes > workers * most_kept_bytes ? allocate_memory(bytes) : nullptr;
  std::byte* const scratch = own ? own.get() : scratch_memory(bytes);
  const auto sums_at = [&](int64_t index) {
    Arena arena(scratch + workers * worker_size.bytes() + index * sums_size.bytes());
    return KeySums(plan, arena);
  };

  parallel_for(tasks, workers, [&](int64_t task, int worker) {
    const int64_t batch_head = task / plan.parts;
    const auto part = static_cast<int>(task % plan.parts);
    const auto batch = static_cast<int>(batch_head / forward.key_heads);
    const auto key_head = static_cast<int>(batch_head % forward.key_heads);
    const Sequence sequence = Sequence::of(forward, batch);
    const KeySums sums = sums_at(plan.parts > 1 ? task : worker);
    sums.clear(sequence.keys);
    Arena arena(scratch + worker * worker_size.bytes());
    run_part(plan, BackwardWorker(plan, arena), batch_head, part, sums);
    if (part == 0) {
      clear_unused_rows(plan, batch, key_head, sequence);
    }
    for (int key = 0; plan.parts == 1 && key < sequence.keys; key += block_keys) {
      sums.store(batch, key_head, sequence, key);
    }
  });
  if (plan.parts == 1) {
    return;
  }
  const int blocks = divide_up(plan.extent.keys, block_keys);
  parallel_for(plan.key_heads() * blocks, workers, [&](int64_t task, int /*worker*/) {
    const int64_t batch_head = task / blocks;
    const auto key = static_cast<int>(task % blocks) * block_keys;
    const auto batch = static_cast<int>(batch_head / forward.key_heads);
    const Sequence sequence = Sequence::of(forward, batch);
    if (key < sequence.keys) {
      const KeySums sums = sums_at(batch_head * plan.parts);
      for (int part = 1; part < plan.parts; ++part) {
        sums.add(sums_at(batch_head * plan.parts + part), key);
      }
      sums.store(batch, static_cast<int>(batch_head % forward.key_heads), sequence, key);
    }
  });
}

}  // namespace tw::cpu
