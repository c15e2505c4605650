// The backward pass. As in the forward one, a chunk of strips goes through the blocks that it sees,
// and so finishes its rows of d_q. The sums for d_k and d_v last as long as a task, which takes all
// the chunks of a key head in order. Where key heads are too few for the threads, their chunks are
// dealt into parts with sums of their own. No order of additions is left to chance.
#include <algorithm>
#include <cstring>
#include <numeric>

#include "cpu/attention/chunk.h"
#include "cpu/attention/passes.h"
#include "cpu/attention/products.h"
#include "cpu/attention/softmax.h"
#include "cpu/memory.h"
#include "cpu/threads.h"

namespace tw::cpu {
namespace {

constexpr int strip_height = 64;  // the depth of the products for d_k and d_v
constexpr int chunk_rows = 512;
constexpr int tasks_per_worker = 4;
constexpr int64_t most_kept_bytes = 8 << 20;  // of scratch, for each worker

struct Plan {
  const Kernels& kernels;
  const AttentionBackward& problem;
  const Attention& forward;
  Extent extent;
  StripGrid grid;
  int workers = 1;
  int parts = 1;
  int chunk_strips = 1;

  [[nodiscard]] int64_t key_heads() const { return int64_t{forward.batch} * forward.key_heads; }
  [[nodiscard]] int rows() const { return chunk_strips * grid.rows(); }
  [[nodiscard]] int keys_in_block() const { return smaller(extent.keys, block_keys); }
};

Plan make_plan(const Kernels& kernels, const AttentionBackward& problem) {
  const Attention& forward = problem.forward;
  const Extent extent = check_sequences(forward);
  Plan plan = {kernels, problem, forward, extent,
               StripGrid(forward, extent.queries, strip_height, false)};
  const int64_t words = kernels.words_in(forward.head_size + forward.value_size);
  const double vectors = extent.pairs * forward.heads + 8 * extent.all_keys * forward.key_heads;
  plan.workers = workers_for(vectors * static_cast<double>(words + 16) / kernels.sizes.lanes);

  const int64_t strips = larger<int64_t>(plan.grid.count(extent.queries), 1);
  plan.parts = static_cast<int>(
      std::min({plan.workers / std::gcd(plan.workers, plan.key_heads()),
                divide_up(plan.workers * tasks_per_worker, plan.key_heads()), strips}));
  const int most = smaller(chunk_rows / plan.grid.rows(), Chunk::most_strips);
  const int64_t chunks = round_up(divide_up(strips, most), plan.parts > 1 ? 2 * plan.parts : 1);
  plan.chunk_strips = static_cast<int>(divide_up(strips, chunks));
  return plan;
}

// The sums for one key head's d_k and d_v: for each block, a row for each of their columns.
class KeySums {
 public:
  KeySums(const Plan& plan, Arena& arena)
      : plan_(plan),
        rows_(plan.forward.head_size + plan.forward.value_size),
        words_(arena.take_words(rows_ * divide_up(plan.extent.keys, block_keys),
                                plan.keys_in_block())) {}

  [[nodiscard]] Words d_k(int key) const {
    return words_.from(key / block_keys * rows_, key % block_keys);
  }
  [[nodiscard]] Words d_v(int key) const { return d_k(key).from(plan_.forward.head_size, 0); }

  void clear(int keys) const {
    std::memset(words_.data, 0, divide_up(keys, block_keys) * rows_ * words_.stride);
  }

  void add(const KeySums& more, int key) const {
    std::transform(floats_at(d_k(key), 0), floats_at(d_k(key), rows_), floats_at(more.d_k(key), 0),
                   floats_at(d_k(key), 0), std::plus());
  }

  void store(int batch, int key_head, const Sequence& sequence, int key) const {
    const int keys = smaller(block_keys, sequence.keys - key);
    const auto to = [&](const Matrix& matrix) {
      return head_rows(matrix, batch, key_head, sequence.first_key + key).transposed();
    };
    store_sums(plan_.kernels, d_k(key), plan_.forward.head_size, keys, to(plan_.problem.d_k));
    store_sums(plan_.kernels, d_v(key), plan_.forward.value_size, keys, to(plan_.problem.d_v));
  }

 private:
  const Plan& plan_;
  int64_t rows_;
  Words words_;
};

// A chunk's rows of q or d_out, packed both ways.
class QueryOperand {
 public:
  QueryOperand(const Plan& plan, int size, Arena& arena)
      : plan_(plan),
        size_(size),
        rows_(arena.take_words(plan.rows(), plan.kernels.words_in(size))),
        columns_(arena.take_words(int64_t{plan.chunk_strips} * size,
                                  plan.kernels.words_in(plan.grid.rows()))) {}

  [[nodiscard]] Words rows(int strip) const { return rows_.from(strip * plan_.grid.rows(), 0); }

  void pack(const Matrix& matrix, const Chunk& chunk, int strip) const {
    const Lines lines = as_lines(strip_rows(matrix, chunk[strip]), chunk[strip].queries, size_);
    plan_.kernels.pack_rows(lines, rows(strip));
    plan_.kernels.pack_rows(transposed(lines), columns(strip));
  }

  // sums += transposed strip * panel
  void multiply(int strip, int queries, ConstWords panel, int keys, Words sums) const {
    Prefetcher idle;
    const int64_t words = plan_.kernels.words_in(queries);
    cpu::multiply(plan_.kernels, {columns(strip), panel, size_, keys, words, sums, true}, idle);
  }

 private:
  [[nodiscard]] Words columns(int strip) const { return columns_.from(strip * size_, 0); }

  const Plan& plan_;
  int size_;
  Words rows_;
  Words columns_;
};

// One worker's scratch, and the steps that use it.
class Worker {
 public:
  Worker(const Plan& plan, Arena& arena)
      : plan_(plan),
        forward_(plan.forward),
        q_(plan, forward_.head_size, arena),
        d_out_(plan, forward_.value_size, arena),
        out_(arena.take_words(plan.grid.rows(), plan.kernels.words_in(forward_.value_size))),
        d_q_(arena.take_words(plan.rows(), forward_.head_size)),
        lse_(arena.take_floats(plan.rows())),
        deltas_(arena.take_floats(plan.rows())),
        scores_(arena.take_words(plan.grid.rows() + 1, plan.keys_in_block())),
        d_weights_(arena.take_words(plan.grid.rows() + 1, plan.keys_in_block())),
        key_columns_(plan.kernels, forward_.head_size, plan.keys_in_block(), arena),
        value_columns_(plan.kernels, forward_.value_size, plan.keys_in_block(), arena),
        key_depth_(plan.kernels, forward_.head_size, plan.keys_in_block(), arena) {}

  void differentiate(const Chunk& chunk, const KeySums& sums) const {
    for (int index = 0; index < chunk.size(); ++index) {
      start(chunk, index);
    }
    const KeyRows keys(forward_, forward_.k, forward_.head_size, chunk[0], nullptr);
    const KeyRows values(forward_, forward_.v, forward_.value_size, chunk[0], nullptr);
    const auto pack = [&](const Runs& runs) {
      key_columns_.pack(keys, runs);
      key_depth_.pack(keys, runs);
      value_columns_.pack(values, runs);
    };
    const SeenBlocks blocks = chunk.blocks();
    for (int block = 0; block < blocks.count(); ++block) {
      chunk.visit(blocks[block], pack,
                  [&](int index, const Runs& runs) { step(chunk[index], index, runs, sums); });
    }
    for (int index = 0; index < chunk.size(); ++index) {
      store_sums(plan_.kernels, d_q_.from(index * plan_.grid.rows(), 0), chunk[index].queries,
                 forward_.head_size, strip_rows(plan_.problem.d_q, chunk[index]));
    }
  }

 private:
  // A query's delta is dot(out, d_out) - d_lse.
  void start(const Chunk& chunk, int index) const {
    const Kernels& kernels = plan_.kernels;
    const Strip& strip = chunk[index];
    const int row = index * plan_.grid.rows();
    const auto element = [&](const Matrix& matrix, int query) {
      return static_cast<const float*>(strip_rows(matrix, strip).data)[query * matrix.row_stride];
    };
    const Matrix& d_lse = plan_.problem.d_lse;
    for (int query = 0; query < strip.queries; ++query) {
      lse_[row + query] = element(forward_.lse, query);
      deltas_[row + query] = d_lse.data == nullptr ? 0 : -element(d_lse, query);
    }
    q_.pack(forward_.q, chunk, index);
    d_out_.pack(plan_.problem.d_out, chunk, index);
    kernels.pack_rows(as_lines(strip_rows(forward_.out, strip), strip.queries, forward_.value_size),
                      out_);
    kernels.softmax->add_deltas(out_, d_out_.rows(index), strip.queries,
                                kernels.words_in(forward_.value_size), deltas_ + row);
    std::memset(d_q_.from(row, 0).data, 0, strip.queries * d_q_.stride);
  }

  void step(const Strip& strip, int index, const Runs& runs, const KeySums& sums) const {
    const int row = index * plan_.grid.rows();
    Prefetcher idle;
    key_columns_.multiply(q_.rows(index), strip.queries, runs, scores_, idle);
    value_columns_.multiply(d_out_.rows(index), strip.queries, runs, d_weights_, idle);
    const ScoreGradients gradients = plan_.kernels.softmax->differentiate(
        {forward_, strip, runs, scores_}, d_weights_, lse_ + row, deltas_ + row);
    key_depth_.multiply(gradients.d_score_rows, strip.queries, runs, d_q_.from(row, 0), idle);
    for (const Run& run : runs) {
      d_out_.multiply(index, strip.queries, gradients.weights.from(0, run.column), run.keys,
                      sums.d_v(run.key));
      q_.multiply(index, strip.queries, gradients.d_score_panel.from(0, run.column), run.keys,
                  sums.d_k(run.key));
    }
  }

  const Plan& plan_;
  const Attention& forward_;
  QueryOperand q_;
  QueryOperand d_out_;
  Words out_;
  Words d_q_;
  float* lse_;
  float* deltas_;
  Words scores_;
  Words d_weights_;
  KeyColumns key_columns_;
  KeyColumns value_columns_;
  KeyDepth key_depth_;
};

void clear_rows(const Kernels& kernels, const Matrix& matrix, int batch, int head, Range rows,
                int columns) {
  static constexpr std::array<std::byte, (256 + 16)* word_bytes> zeros = {};
  if (rows.begin < rows.end) {
    store_sums(kernels, {zeros.data(), 0}, rows.end - rows.begin, columns,
               head_rows(matrix, batch, head, rows.begin));
  }
}

// Rows outside a sequence get zeros. Packed sequences abut, so only the outermost have any.
void clear_unused_rows(const Plan& plan, int batch, int key_head, const Sequence& sequence) {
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
void run_part(const Plan& plan, const Worker& worker, int64_t batch_head, int part,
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
  const Plan plan = make_plan(kernels, problem);
  const Attention& forward = problem.forward;
  const int64_t tasks = plan.key_heads() * plan.parts;
  const auto workers = static_cast<int>(smaller<int64_t>(plan.workers, tasks));

  // A part's sums outlive its task.
  Arena worker_size;
  Arena sums_size;
  [[maybe_unused]] const Worker measured_worker(plan, worker_size);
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
    run_part(plan, Worker(plan, arena), batch_head, part, sums);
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
