// Where the sequences of a batch lie in the caller's tensors.
#pragma once

#include "core/dtype.h"
#include "cpu/attention/strip.h"
#include "cpu/kernels.h"

namespace tw::cpu {

// What the sequences come to, where the descriptor only has bounds.
struct Extent {
  int queries = 0;  // the most in any sequence
  int keys = 0;
  double pairs = 0;  // of a query and a key, in one head
  double all_keys = 0;
};

// Fails if any start, length or page in use is wrong.
Extent check_sequences(const Attention& problem);

// Writes new_k and new_v into the cache.
void append_keys(const Attention& problem);

// One head's matrix, from a row on.
inline Matrix head_rows(Matrix matrix, int batch, int head, int row) {
  matrix.data = static_cast<std::byte*>(matrix.data) +
                matrix.offset(batch, head, row, 0) * info(matrix.dtype).size;
  return matrix;
}

// One of a strip's heads, in a tensor that is shaped like q.
inline Matrix strip_rows(const Matrix& matrix, const Strip& strip, int head = 0) {
  return head_rows(matrix, strip.batch, strip.head + head,
                   strip.sequence.first_query + strip.query);
}

inline Lines as_lines(const Matrix& matrix, int rows, int columns) {
  return {static_cast<const std::byte*>(matrix.data), matrix.row_stride, matrix.column_stride, rows,
          columns};
}

inline Lines transposed(const Lines& lines) {
  return {lines.data, lines.depth_stride, lines.line_stride, lines.depth, lines.count};
}

// The keys, or the values, of one head of one sequence.
class KeyRows {
 public:
  static constexpr int64_t buffer_bytes = granule_keys * 256 * word_bytes;

  // `buffer` is where a granule that spans pages is put together.
  KeyRows(const Attention& problem, const Matrix& matrix, int columns, const Strip& strip,
          std::byte* buffer);

  // As many of these keys as lie in the first one's page.
  [[nodiscard]] Lines in_page(int key, int keys) const;

  // Calls function(lines, key) for pieces that are whole granules, or end where the run does.
  template <class Function>
  void for_each_piece(const Run& run, const Function& function) const {
    for (int done = 0; done < run.keys;) {
      const Lines lines = piece(run.key + done, run.keys - done);
      function(lines, run.key + done);
      done += static_cast<int>(lines.count);
    }
  }

 private:
  [[nodiscard]] Lines piece(int key, int keys) const;

  const Attention& problem_;
  const Matrix& matrix_;
  int columns_;
  int batch_;
  int key_head_;
  int first_key_;
  std::byte* buffer_;
};

}  // namespace tw::cpu
