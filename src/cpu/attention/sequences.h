// Where the sequences of a batch lie in the caller's tensors.
#pragma once

#include "core/dtype.h"
#include "cpu/attention/strip.h"
#include "cpu/kernels.h"
#include "tilewright/attention.h"

namespace tw::cpu {

// What the sequences come to, where the descriptor only has bounds.
struct Extent {
  int queries = 0;  // the most in any sequence
  int keys = 0;
  double pairs = 0;  // of a query and a key, in one head
  double all_keys = 0;

  [[nodiscard]] int keys_in_block() const { return smaller(keys, block_keys); }

  // About what one core takes for the forward pass. Reading a key costs as much as eight pairs.
  [[nodiscard]] double cycles(const Kernels& kernels, const Attention& problem) const;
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
  static constexpr int64_t buffer_bytes = granule_keys * TW_MAX_HEAD_SIZE * word_bytes;

  // `buffer` is where a granule that spans pages is put together.
  KeyRows(const Attention& problem, const Matrix& matrix, int columns, int batch, int key_head,
          std::byte* buffer = nullptr);

  [[nodiscard]] int64_t row_bytes() const { return columns_ * element_bytes_; }
  [[nodiscard]] int64_t stride_bytes() const { return rows_.row_stride * element_bytes_; }
  [[nodiscard]] int64_t head_stride_bytes() const { return rows_.inner_stride * element_bytes_; }

  [[nodiscard]] std::byte* address(int key) const {
    auto* data = static_cast<std::byte*>(rows_.data);
    if (!pages_.exists()) {
      return data + key * stride_bytes();
    }
    const int64_t page = pages_.at(0, page_size_.quotient(key));
    return data + rows_.offset(page, 0, page_size_.remainder(key), 0) * element_bytes_;
  }

  // As many of these keys as lie in the first one's page.
  [[nodiscard]] Lines in_page(int key, int keys) const {
    if (pages_.exists()) {
      keys = smaller(keys, static_cast<int>(page_size_.value - page_size_.remainder(key)));
    }
    return {address(key), rows_.row_stride, rows_.column_stride, keys, columns_};
  }

  void write(int key, const Matrix& from) const;

  // Calls function(lines, key) for pieces that are whole granules, or end where the run does.
  template <class Function>
  void for_each_piece(const Run& run, int most_keys, const Function& function) const {
    for (int done = 0; done < run.keys;) {
      const Lines lines = piece(run.key + done, smaller(run.keys - done, most_keys));
      function(lines, run.key + done);
      done += static_cast<int>(lines.count);
    }
  }

 private:
  [[nodiscard]] Lines piece(int key, int keys) const {
    Lines lines = in_page(key, keys);
    if (lines.count < keys) {
      lines.count -= lines.count % granule_keys;
    }
    return lines.count > 0 ? lines : gather(key, smaller(keys, granule_keys));
  }

  [[nodiscard]] Lines gather(int key, int keys) const;

  Matrix rows_;    // from the first key on; if paged, of page 0
  Indices pages_;  // the sequence's row of the table
  Divisor page_size_ = {};
  int columns_;
  int64_t element_bytes_;
  std::byte* buffer_;
};

}  // namespace tw::cpu
