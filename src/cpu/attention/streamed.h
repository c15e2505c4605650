// The products of a few queries that have their keys to themselves, as in token generation. Memory
// is the limit there, so keys and values are read once, where they lie.
#pragma once

#include "cpu/attention/sequences.h"

namespace tw::cpu {

// Walks through lines in the order of memory. A lighter Prefetcher, for one step to a cache line.
struct Lookahead {
  intptr_t next = 0;  // not a pointer, as it may end up past the operand
  intptr_t end = 0;   // of this run of bytes
  int64_t run_bytes = 0;
  int64_t stride = 0;
  int64_t advance = 0;

  [[gnu::always_inline]] void step() {
    prefetch_line(reinterpret_cast<const void*>(next));
    next += advance;
    if (next >= end) [[unlikely]] {
      end += stride;
      next = end - run_bytes;
    }
  }
};

// Some packed rows against a piece of keys or values, a line for each key.
struct Stream {
  ConstWords rows;
  Lines piece;  // contiguous along the head
  Words sums;
};

// By rows - 1.
struct StreamKernels {
  using Table = std::array<void (*)(const Stream& stream, Lookahead& ahead), max_dot_rows>;

  Table score;       // sums = rows * transposed piece
  Table add_values;  // sums += rows * piece
};

// The rows that meet the keys: so many for each of `heads` key heads, which start `spacing` apart.
struct StreamedRows {
  int heads;
  int rows;
  int spacing;
};

// Does the job of KeyColumns or of KeyDepth, with no packing.
class StreamedKeys {
 public:
  static constexpr int most_rows = 16;  // beyond which packing pays

  // No key from `end` on is fetched.
  StreamedKeys(const Kernels& kernels, const KeyRows& from, const StreamedRows& shape, int end);

  void score(ConstWords queries, const Runs& runs, Words scores) const;
  void add_values(ConstWords weights, const Runs& runs, Words sums) const;

 private:
  [[nodiscard]] Lookahead look_ahead(int key) const;
  void run_piece(const StreamKernels::Table& table, Stream stream, int key) const;

  const Kernels& kernels_;
  const KeyRows& from_;
  StreamedRows shape_;
  int passes_;  // over each piece, for `max_dot_rows` rows at a time
  int piece_keys_;
  int end_;
  bool heads_alternate_;  // their rows follow one another, with no gap
};

}  // namespace tw::cpu
