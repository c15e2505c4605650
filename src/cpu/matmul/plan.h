// Decides how a matmul is cut up.
//
// The order in which products are added follows from the kernel, `chain` and `part_depth`. Those
// depend on the problem alone, so its bits are the same for any number of threads.
#pragma once

#include "cpu/matmul/route.h"

namespace tw::cpu {

inline constexpr int64_t max_chunk_rows = max_stream_rows;

struct Plan {
  const Kernels& kernels;
  Loop loop;

  int64_t chain = 0;       // words that a micro-kernel sums before it adds to earlier sums
  int64_t kc = 0;          // words in a block of K: a whole number of chains
  int64_t mc = 0;          // rows in a task
  int64_t nc = 0;          // columns in a task: a whole number of panels
  int64_t chunk_rows = 0;  // rows of A that are packed or prefetched together
  int64_t part_depth = 0;  // elements of K in a task

  // Tasks for one matrix: down its rows, across its columns, and along K.
  int64_t down = 1;
  int64_t across = 1;
  int64_t parts = 1;

  int workers = 1;
  bool has_half_panel = false;     // whether B is so narrow as to suit Kernels::multiply_half
  bool reads_strips = false;       // whether B is fetched by its rows, not by its panels
  bool reads_in_place = false;     // whether B's whole, aligned panels are used with no packing
  bool finishes_tiles = false;     // one by one, so that their stores hide behind the next tile
  bool prefetches = false;         // whether the operands are too large to be in the cache already
  bool prefetches_output = false;  // in place of the operands

  // A worker's scratch, each a whole number of cache lines.
  int64_t rows_bytes = 0;
  int64_t panels_bytes = 0;
  int64_t sums_bytes = 0;

  // Packed rows are an odd number of cache lines apart, which spreads them over the cache's sets.
  [[nodiscard]] int64_t row_bytes() const {
    return round_up(kc * word_bytes, cache_line) | cache_line;
  }
};

// `problem` is already transposed, if its route says so.
Plan make_plan(const Kernels& kernels, const Matmul& problem, Loop loop);

// divide_up that spares a tiny call the division.
inline int64_t pieces_of(int64_t count, int64_t size) {
  return count <= size ? 1 : divide_up(count, size);
}

}  // namespace tw::cpu
