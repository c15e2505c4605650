// What the row kernels of a GPU are compiled for, and what they are given.
#pragma once

#include "common/rows/problem.h"

namespace tw {

struct RowConfig {
  int threads = 0;
  int lanes = 0;  // threads that share a row: a power of two, and all of them if more than a warp
  int width = 0;  // columns in one access; above 1, all operands are contiguous and aligned
  int steps = 0;  // accesses that cover a thread's part of a row; 0 for as many as it takes
  int axes = 0;
  int variant = 0;
  uint64_t types = 0;  // `type_bits` for each operand
  uint32_t sums = 0;   // a bit for each column sum
  QuantizerForm quantizer = {};
  bool is_full = false;     // every thread has columns at each of its steps
  bool is_strided = false;  // some operand's columns are not contiguous

  // The steps of a long row whose loads are in flight together, in each kind of pass.
  [[nodiscard]] TW_INLINE constexpr int reading_batch() const { return width > 2 ? 4 : 8; }
  [[nodiscard]] TW_INLINE constexpr int storing_batch() const { return width > 2 ? 2 : 8; }

  static constexpr int type_bits = 5;

  // Room for each warp's share of two reductions in turn.
  static constexpr int most_reduced = 4;
  static constexpr int shared_bytes = 2 * most_reduced * 32 * sizeof(float);
};

struct RowLaunch {
  RowProblem problem;
  RowTasks tasks;
  uint32_t blocks;
  FaultFlag fault;
};

// Dense tensors for one launch. A short list is the start of a long one, and fits the 4 KiB of
// arguments that every GPU allows. A long one needs NVIDIA's 32 KiB.
constexpr int short_row_list = 64;
constexpr int long_row_list = 512;

template <int capacity>
struct RowList {
  static constexpr int slots = 6;

  struct Entry {
    void* data[slots];
    int32_t columns;
    uint32_t first_block;
  };

  RowSettings settings;
  void* shared[max_row_operands - slots] = {};  // the other slots, which all entries have alike
  int32_t count = 0;
  Entry entries[capacity] = {};
};

struct AddStripsArguments {
  static constexpr int threads = 512;
  static constexpr int tile_columns = 16;

  ColumnSum sums[max_column_sums];
  int32_t columns;
  uint32_t strips;
  Divisor tiles;
};

}  // namespace tw
