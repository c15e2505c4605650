// Takes a chunk of strips through the blocks of keys that they see, and finds their gradients.
#pragma once

#include "cpu/attention/chunk.h"
#include "cpu/attention/key_sums.h"

namespace tw::cpu {

// A chunk's rows of q or d_out, packed both ways.
class QueryOperand {
 public:
  QueryOperand(const BackwardPlan& plan, int size, Arena& arena)
      : plan_(plan),
        size_(size),
        rows_(arena.take_words(plan.chunk_rows(), plan.kernels.words_in(size))),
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

  const BackwardPlan& plan_;
  int size_;
  Words rows_;
  Words columns_;
};

// One worker's scratch, and the steps that use it.
class BackwardWorker {
 public:
  BackwardWorker(const BackwardPlan& plan, Arena& arena);

  // Writes the chunk's rows of d_q, and adds its share to the sums.
  void differentiate(const Chunk& chunk, const KeySums& sums) const;

 private:
  void start(const Chunk& chunk, int index) const;
  void refine_levels(const Chunk& chunk, const KeyRows& keys) const;
  void step(const Strip& strip, int index, const Runs& runs, const KeySums& sums) const;

  const BackwardPlan& plan_;
  const Attention& forward_;
  QueryOperand q_;
  QueryOperand d_out_;
  Words out_;
  Words d_q_;
  QueryLevel* levels_;
  float* deltas_;
  Words scores_;
  Words d_weights_;
  KeyColumns key_columns_;
  KeyColumns value_columns_;
  KeyDepth key_depth_;
};

}  // namespace tw::cpu
