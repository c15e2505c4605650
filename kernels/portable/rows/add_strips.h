// Adds up the strips' column sums, in an order that is the same on every run.
//
// A block takes a few columns of one group of one sum. There may be hundreds of strips and only a
// few thousand columns, so its threads divide the strips among them too.
#pragma once

#include "common/rows/launch.h"

namespace tw::portable {

struct AddStrips {
  using Arguments = AddStripsArguments;
  static constexpr int threads = Arguments::threads;
  static constexpr int tile = Arguments::tile_columns;
  static constexpr int shares = threads / tile;

  static TW_INLINE void run(const Arguments& arguments) {
    const int column =
        static_cast<int>(arguments.tiles.remainder(block_index())) * tile + thread_index() % tile;
    int group = static_cast<int>(arguments.tiles.quotient(block_index()));
    ColumnSum sum = arguments.sums[0];
#pragma unroll
    for (int next = 1; next < max_column_sums; ++next) {
      if (group >= sum.groups) {
        group -= sum.groups;
        sum = arguments.sums[next];
      }
    }
    const int64_t strips = column < arguments.columns ? arguments.strips / sum.groups : 0;
    const float* partials = sum.partials + group * strips * arguments.columns + column;
    wait_for_earlier_kernels();
    allow_next_kernel();
    float total = 0;
#pragma unroll 8
    for (int strip = thread_index() / tile; strip < strips; strip += shares) {
      total += partials[int64_t{strip} * arguments.columns];
    }
    auto* shared = reinterpret_cast<float*>(shared_memory());
    shared[thread_index()] = total;
    sync_block();
    if (thread_index() < tile && column < arguments.columns) {
#pragma unroll
      for (int share = 1; share < shares; ++share) {
        total += shared[share * tile + thread_index()];
      }
      with_type(sum.dtype, [&]<class T>(T) {
        static_cast<T*>(sum.data)[int64_t{group} * arguments.columns + column] = narrow<T>(total);
      });
    }
  }
};

}  // namespace tw::portable
