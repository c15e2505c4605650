// Writes each sequence's new keys and values to the end of its cache.
#pragma once

#include "portable/attention/each_query.h"
#include "portable/attention/rows.h"

namespace tw::portable {

// T is any type of the elements' size.
template <class T>
struct AppendKeys {
  using Arguments = AttentionCall;
  static constexpr int threads = row_kernel_warps * lane_count;

  static TW_INLINE void run(const Arguments& call) {
    const Attention& problem = call.problem;
    for_each_query<lane_count>(
        call, problem.key_heads, [&](int batch, int head, int query, const Sequence& sequence) {
          const auto append = [&](const Matrix& cache, const Matrix& from, int length) {
            T* row = Rows<T>::of_keys(call, cache, length, batch, head, sequence,
                                      problem.page_table.exists())
                         .at(sequence.keys - sequence.queries + query);
            for (int column = lane_index(); column < length && row != nullptr;
                 column += lane_count) {
              row[column * cache.column_stride] =
                  element<T>(from, batch, head, sequence.first_query + query, column);
            }
          };
          append(problem.k, problem.new_k, problem.head_size);
          append(problem.v, problem.new_v, problem.value_size);
        });
  }
};

}  // namespace tw::portable
