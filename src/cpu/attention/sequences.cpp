#include "cpu/attention/sequences.h"

#include <cstring>

#include "core/fault.h"
#include "cpu/threads.h"

namespace tw::cpu {
namespace {

void copy_row(const Matrix& from, const Matrix& to, int columns) {
  const int64_t size = info(from.dtype).size;
  if (from.column_stride == 1 && to.column_stride == 1) {
    std::memcpy(to.data, from.data, columns * size);
    return;
  }
  for (int column = 0; column < columns; ++column) {
    std::memcpy(static_cast<std::byte*>(to.data) + column * to.column_stride * size,
                static_cast<const std::byte*>(from.data) + column * from.column_stride * size,
                size);
  }
}

void check_pages(const Attention& problem, int batch, int keys) {
  for (int index = 0; index < divide_up(keys, problem.key_rows); ++index) {
    const int page = problem.page_table.at(batch, index);
    if (page < 0 || page >= problem.pages) {
      fail_with_fault(Fault::page_table, batch);
    }
  }
}

}  // namespace

double Extent::cycles(const Kernels& kernels, const Attention& problem) const {
  constexpr int64_t softmax_words = 16;
  const int64_t words = kernels.words_in(problem.head_size + problem.value_size) + softmax_words;
  return (pairs * problem.heads + 8 * all_keys * problem.key_heads) * static_cast<double>(words) /
         (2 * kernels.sizes.lanes);
}

Extent check_sequences(const Attention& problem) {
  const double window = 1.0 + problem.window_left + problem.window_right + problem.sink_tokens;
  Extent extent;
  for (int batch = 0; batch < problem.batch; ++batch) {
    const Sequence sequence = Sequence::of(problem, batch);
    if (sequence.fault != Fault::none) {
      fail_with_fault(sequence.fault, batch);
    }
    if (problem.page_table.exists()) {
      check_pages(problem, batch, sequence.keys);
    }
    extent.queries = larger(extent.queries, sequence.queries);
    extent.keys = larger(extent.keys, sequence.keys);
    extent.pairs += sequence.queries * smaller<double>(sequence.keys, window);
    extent.all_keys += sequence.keys;
  }
  return extent;
}

// A head's sequences are written in order, in case they share a page.
void append_keys(const Attention& problem) {
  const double rows = 1.0 * problem.key_heads * problem.query_rows *
                      (problem.query_starts.exists() ? 1 : problem.batch);
  const int workers = workers_for(rows * (problem.head_size + problem.value_size) / 2);
  parallel_for(problem.key_heads, workers, [&](int64_t index, int /*worker*/) {
    const auto head = static_cast<int>(index);
    for (int batch = 0; batch < problem.batch; ++batch) {
      const Sequence sequence = Sequence::of(problem, batch);
      const KeyRows keys(problem, problem.k, problem.head_size, batch, head);
      const KeyRows values(problem, problem.v, problem.value_size, batch, head);
      for (int query = 0; query < sequence.queries; ++query) {
        const int row = sequence.first_query + query;
        const int key = sequence.keys - sequence.queries + query;
        keys.write(key, head_rows(problem.new_k, batch, head, row));
        values.write(key, head_rows(problem.new_v, batch, head, row));
      }
    }
  });
}

KeyRows::KeyRows(const Attention& problem, const Matrix& matrix, int columns, int batch,
                 int key_head, std::byte* buffer)
    : columns_(columns), element_bytes_(info(matrix.dtype).size), buffer_(buffer) {
  if (problem.page_table.exists()) {
    rows_ = head_rows(matrix, 0, key_head, 0);
    pages_ = problem.page_table;
    pages_.data += batch * pages_.stride;
    page_size_ = Divisor::of(problem.key_rows);
  } else {
    rows_ = head_rows(matrix, batch, key_head, Sequence::of(problem, batch).first_key);
  }
}

void KeyRows::write(int key, const Matrix& from) const {
  copy_row(from, {address(key), rows_.dtype, 0, rows_.column_stride}, columns_);
}

Lines KeyRows::gather(int key, int keys) const {
  const Matrix gathered = {buffer_, rows_.dtype, columns_, 1};
  for (int row = 0; row < keys; ++row) {
    copy_row({address(key + row), rows_.dtype, 0, rows_.column_stride},
             head_rows(gathered, 0, 0, row), columns_);
  }
  return as_lines(gathered, keys, columns_);
}

}  // namespace tw::cpu
