// Where a head's rows lie in global memory, and their copy to a tile in shared memory.
#pragma once

#include "common/attention_arguments.h"
#include "portable/lanes.h"
#include "portable/shared_tile.h"

namespace tw {

// Row r lies at (r / run) * major + (r % run) * minor. Runs are pages, which go through a table, or
// the packed heads of one query; plain rows have runs of 1.
template <class T>
struct Rows {
  const AttentionCall& call;
  int batch;
  T* start;
  int count;
  int length;  // elements in a row
  int64_t major;
  int64_t minor = 0;
  Divisor run = Divisor::of(1);
  bool is_paged = false;

  // Q or a tensor shaped like it.
  static TW_INLINE Rows of_queries(const AttentionCall& call, const Matrix& matrix, int length,
                                   int batch, int head, const Sequence& sequence) {
    T* start = static_cast<T*>(matrix.data) + matrix.offset(batch, head, sequence.first_query, 0);
    return {call, batch, start, sequence.queries, length, matrix.row_stride};
  }

  // K or V.
  static TW_INLINE Rows of_keys(const AttentionCall& call, const Matrix& matrix, int length,
                                int batch, int key_head, const Sequence& sequence, bool is_paged) {
    T* start = static_cast<T*>(matrix.data) +
               matrix.offset(is_paged ? 0 : batch, key_head, sequence.first_key, 0);
    return {call,
            batch,
            start,
            sequence.keys,
            length,
            is_paged ? matrix.outer_stride : matrix.row_stride,
            matrix.row_stride,
            is_paged ? call.page_size : Divisor::of(1),
            is_paged};
  }

  // Null for a row past the end, or in a page that does not exist.
  TW_INLINE T* at(int row) const {
    if (row >= count) {
      return nullptr;
    }
    int index = run.quotient(row);
    if (is_paged) {
      index = call.problem.page_table.at(batch, index);
      if (index < 0 || index >= call.problem.pages) {
        call.fault.raise(Fault::page_table, batch);
        return nullptr;
      }
    }
    return start + index * major + run.remainder(row) * minor;
  }
};

// One thread's part in the copy of `lines` rows, from `first` on, to a tile.
template <int threads, int lines, int line_bytes, int block_bytes, class T>
struct RowCopy {
  static constexpr int across = smaller(line_bytes / chunk_bytes, threads);
  static constexpr int down = threads / across;
  static_assert(lines % down == 0);

  uint32_t tile;
  int thread;
  const Rows<T>& rows;
  int first;

  // `is_whole` promises that every row and all of its line exist.
  template <bool is_whole>
  TW_INLINE void start_evenly_spaced() const {
    const int first_line = thread / across;
    const int lines_left = rows.count - first - first_line;
#pragma unroll
    for (int skip = 0; skip < line_bytes; skip += across * chunk_bytes) {
      const int byte = skip + thread % across * chunk_bytes;
      const T* from = rows.start + (first + first_line) * rows.major + byte / sizeof(T);
      TW_UNROLL_LONG
      for (int line = 0; line < lines; line += down) {
        const uint32_t to = pinned(place(first_line + line % 8, byte)) + line / 8 * 8 * block_bytes;
        if constexpr (is_whole) {
          start_copy(to, from);
        } else {
          start_copy(to, from, line < lines_left ? bytes_at(byte) : 0);
        }
        from = step_global(from, down * rows.major * sizeof(T));
      }
    }
  }

  // To find a row takes far longer than to copy a chunk, so lanes that copy the same rows each find
  // one of them.
  TW_INLINE void start_scattered() const {
    constexpr int finders = smaller(smaller(across, lane_count), lines / down);
    constexpr int unrolled = unrolling(8);
#pragma unroll 1
    for (int round = 0; round < lines; round += finders * down) {
      const int line = round + thread / across;
      const T* found = rows.at(first + line + thread % finders * down);
#pragma unroll unrolled
      for (int finder = 0; finder < finders; ++finder) {
        const T* row = read_lane_pointer(found, lane_index() / finders * finders + finder);
#pragma unroll
        for (int skip = 0; skip < line_bytes; skip += across * chunk_bytes) {
          const int byte = skip + thread % across * chunk_bytes;
          start_copy(place(line + finder * down, byte),
                     row == nullptr ? rows.start : row + byte / sizeof(T),
                     row == nullptr ? 0 : bytes_at(byte));
        }
      }
    }
  }

 private:
  TW_INLINE uint32_t place(int line, int byte) const {
    return tile + byte / block_bytes * lines * block_bytes +
           swizzled<block_bytes>(line, byte % block_bytes);
  }

  TW_INLINE int bytes_at(int byte) const {
    return larger(smaller<int>(rows.length * sizeof(T) - byte, chunk_bytes), 0);
  }
};

// Starts to copy `lines` rows from `first` on, with zeros for what does not exist. The rows are
// contiguous and aligned. The tile is a sequence of blocks, each `block_bytes` of every line. Whole
// warps call it.
template <int threads, int lines, int line_bytes, int block_bytes, class T>
TW_INLINE void start_rows(uint32_t tile, int thread, const Rows<T>& rows, int first) {
  const RowCopy<threads, lines, line_bytes, block_bytes, T> copy = {tile, thread, rows, first};
  if (rows.run.value != 1 || rows.is_paged) {
    copy.start_scattered();
  } else if (first + lines <= rows.count && rows.length == line_bytes / int{sizeof(T)}) {
    copy.template start_evenly_spaced<true>();
  } else {
    copy.template start_evenly_spaced<false>();
  }
}

}  // namespace tw
