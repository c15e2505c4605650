#include "cpu/attention/sequences.h"

#include <cstring>

#include "core/fault.h"
#include "cpu/threads.h"
#include "tilewright/attention.h"

namespace tw::cpu {
namespace {

static_assert(KeyRows::buffer_bytes == granule_keys * TW_MAX_HEAD_SIZE * word_bytes);

// k or v, from one of a sequence's keys on.
Matrix key_rows(const Attention& problem, const Matrix& matrix, int batch, int key_head, int key) {
  if (!problem.page_table.exists()) {
    return head_rows(matrix, batch, key_head, key);
  }
  return head_rows(matrix, problem.page_table.at(batch, key / problem.key_rows), key_head,
                   key % problem.key_rows);
}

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
      for (int query = 0; query < sequence.queries; ++query) {
        const int row = sequence.first_query + query;
        const int key = sequence.keys - sequence.queries + query;
        copy_row(head_rows(problem.new_k, batch, head, row),
                 key_rows(problem, problem.k, batch, head, key), problem.head_size);
        copy_row(head_rows(problem.new_v, batch, head, row),
                 key_rows(problem, problem.v, batch, head, key), problem.value_size);
      }
    }
  });
}

KeyRows::KeyRows(const Attention& problem, const Matrix& matrix, int columns, const Strip& strip,
                 std::byte* buffer)
    : problem_(problem),
      matrix_(matrix),
      columns_(columns),
      batch_(strip.batch),
      key_head_(strip.head / (problem.heads / problem.key_heads)),
      first_key_(strip.sequence.first_key),
      buffer_(buffer) {}

Lines KeyRows::in_page(int key, int keys) const {
  if (problem_.page_table.exists()) {
    keys = smaller(keys, problem_.key_rows - key % problem_.key_rows);
  }
  return as_lines(key_rows(problem_, matrix_, batch_, key_head_, first_key_ + key), keys, columns_);
}

Lines KeyRows::piece(int key, int keys) const {
  Lines lines = in_page(key, keys);
  if (lines.count == keys) {
    return lines;
  }
  if (lines.count >= granule_keys) {
    lines.count -= lines.count % granule_keys;
    return lines;
  }
  const Matrix gathered = {buffer_, matrix_.dtype, columns_, 1};
  const int count = smaller(keys, granule_keys);
  for (int row = 0; row < count; ++row) {
    copy_row(key_rows(problem_, matrix_, batch_, key_head_, key + row),
             head_rows(gathered, 0, 0, row), columns_);
  }
  return as_lines(gathered, count, columns_);
}

}  // namespace tw::cpu
