// The frame of the small kernels around attention's main loops, which work row by row.
#pragma once

#include "portable/attention/task.h"

namespace tw {

// Calls visit(batch, head, query, sequence) for each query of `heads` heads. `threads` neighbouring
// threads take each together. Where they are less than a warp, the call is made for the whole warp,
// and those with no query get an empty sequence.
template <int threads, class Visitor>
TW_INLINE void for_each_query(const AttentionCall& call, int heads, Visitor visit) {
  constexpr int rows_per_block = row_kernel_warps * lane_count / threads;
  const int queries = call.problem.queries;
  const int64_t count = int64_t{call.problem.batch} * heads * queries;
  wait_for_earlier_kernels();
  allow_next_kernel();
  for (int64_t first = int64_t{block_index()} * rows_per_block; first < count;
       first += int64_t{block_count()} * rows_per_block) {
    const int64_t index = first + thread_index() / threads;
    const int slot = static_cast<int>(index / queries);
    const int query = static_cast<int>(index % queries);
    const Sequence sequence = index < count ? checked_sequence(call, slot / heads) : Sequence{};
    if (threads < lane_count || query < sequence.queries) {
      visit(slot / heads, slot % heads, query, sequence);
    }
  }
}

template <class T>
TW_INLINE T& element(const Matrix& matrix, int64_t batch, int head, int row, int column = 0) {
  return static_cast<T*>(matrix.data)[matrix.offset(batch, head, row, column)];
}

}  // namespace tw
