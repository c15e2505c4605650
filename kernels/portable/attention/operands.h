// Which tensors a pass keeps resident and which it streams. `second` picks V or dO over K or Q.
#pragma once

#include "portable/attention/rows.h"
#include "portable/attention/task.h"

namespace tw {

template <class T, bool second, AttentionConfig config>
TW_INLINE Rows<T> query_rows(const Task<config>& task, int head) {
  const Attention& problem = task.problem();
  const Matrix& matrix = second ? task.arguments.gradients.d_out : problem.q;
  auto rows = Rows<T>::of_queries(task.arguments.call, matrix,
                                  second ? problem.value_size : problem.head_size, task.batch, head,
                                  task.sequence);
  if constexpr (config.packs_heads()) {
    rows.count = task.row_count();
    rows.run = task.arguments.work.packed;
    rows.minor = matrix.inner_stride;
  }
  return rows;
}

template <class T, bool second, AttentionConfig config>
TW_INLINE Rows<T> key_rows(const Task<config>& task) {
  const Attention& problem = task.problem();
  const bool is_paged = config.ragged && config.is_forward() && problem.page_table.exists();
  return Rows<T>::of_keys(task.arguments.call, second ? problem.v : problem.k,
                          second ? problem.value_size : problem.head_size, task.batch,
                          task.key_head, task.sequence, is_paged);
}

template <class T, bool second, AttentionConfig config>
TW_INLINE Rows<T> resident_rows(const Task<config>& task) {
  return config.rows_are_keys() ? key_rows<T, second>(task)
                                : query_rows<T, second>(task, task.head);
}

template <class T, bool second, AttentionConfig config>
TW_INLINE Rows<T> streamed_rows(const Task<config>& task, const Visit& visit) {
  return config.rows_are_keys() ? query_rows<T, second>(task, visit.head)
                                : key_rows<T, second>(task);
}

TW_INLINE int64_t statistics_index(const Attention& problem, int batch, int head, int row) {
  const int64_t outer = problem.query_starts.exists() ? 0 : batch;
  return (outer * problem.heads + head) * problem.query_rows + row;
}

// Past the sequence's end, those of a query that sees nothing.
template <AttentionConfig config>
TW_INLINE QueryStatistics statistics_of(const Task<config>& task, int head, int query) {
  const int row = task.sequence.first_query + query;
  return query < task.sequence.queries
             ? task.arguments.gradients
                   .statistics[statistics_index(task.problem(), task.batch, head, row)]
             : QueryStatistics{infinity(), 0};
}

}  // namespace tw
