#include "cpu/attention/streamed.h"

#include <algorithm>

namespace tw::cpu {
namespace {

// Fetched ahead for each pass over a piece. More than this is out of the L1 cache before its turn.
constexpr int64_t ahead_bytes = 8192;
constexpr int64_t joined_ahead_bytes = 32768;  // for all heads together, which needs longer pieces

// The first touch of a page of memory waits for the page tables, so it comes earlier still.
constexpr int far_pieces = 3;
constexpr int far_lines = 4;

}  // namespace

StreamedKeys::StreamedKeys(const Kernels& kernels, const KeyRows& from, const StreamedRows& shape,
                           int end)
    : kernels_(kernels),
      from_(from),
      shape_(shape),
      passes_(divide_up(shape.rows, max_dot_rows)),
      end_(end),
      heads_alternate_(from.head_stride_bytes() == from.row_bytes() &&
                       from.stride_bytes() == shape.heads * from.row_bytes()) {
  const int64_t bytes = shape.heads > 1 ? joined_ahead_bytes / shape.heads : ahead_bytes * passes_;
  const auto keys = static_cast<unsigned>(bytes / from.row_bytes());
  piece_keys_ = std::clamp<int>(std::bit_floor(keys), granule_keys, 4 * granule_keys);
}

void StreamedKeys::score(ConstWords queries, const Runs& runs, Words scores) const {
  for (const Run& run : runs) {
    from_.for_each_piece(run, piece_keys_, [&](const Lines& piece, int key) {
      const Words sums = scores.from(0, run.column + key - run.key);
      run_piece(kernels_.streams->score, {queries, piece, sums}, key);
    });
  }
}

void StreamedKeys::add_values(ConstWords weights, const Runs& runs, Words sums) const {
  for (const Run& run : runs) {
    from_.for_each_piece(run, piece_keys_, [&](const Lines& piece, int key) {
      const ConstWords part = weights.from(0, kernels_.words_in(run.column + key - run.key));
      run_piece(kernels_.streams->add_values, {part, piece, sums}, key);
    });
  }
}

// The passes over a piece share the fetching, so that memory is never idle.
Lookahead StreamedKeys::look_ahead(int key) const {
  const auto first = reinterpret_cast<intptr_t>(from_.address(smaller(key, end_ - 1)));
  const bool is_dense = heads_alternate_ || from_.stride_bytes() == from_.row_bytes();
  const int64_t run_bytes = from_.row_bytes() * (is_dense ? block_keys : 1);
  return {.next = first,
          .end = first + run_bytes,
          .run_bytes = run_bytes,
          .stride = is_dense ? run_bytes : from_.stride_bytes(),
          .advance = key < end_ ? cache_line / passes_ : 0};
}

// `stream` is the first head's part. Heads that alternate each fetch a share of all their next
// bytes, so that those are read in the order of memory.
[[gnu::always_inline]] inline void StreamedKeys::run_piece(const StreamKernels::Table& table,
                                                           Stream stream, int key) const {
  const int keys = shape_.heads > 1 ? static_cast<int>(stream.piece.count) : piece_keys_;
  const int64_t share = heads_alternate_ ? keys * from_.row_bytes() : from_.head_stride_bytes();
  const std::byte* far = from_.address(smaller(key + far_pieces * keys, end_ - 1));
  const Lookahead first_ahead = look_ahead(key + keys);
  const ConstWords rows = stream.rows;
  const Words sums = stream.sums;
  for (int head = 0; head < shape_.heads; ++head) {
    for (int line = 0; line < far_lines; ++line) {
      prefetch_line(far + head * share + line * cache_line);
    }
    Lookahead ahead = first_ahead;
    ahead.next += head * share;
    ahead.end += head * share;
    for (int row = 0; row < shape_.rows; row += max_dot_rows) {
      stream.rows.data = rows.from(head * shape_.spacing + row, 0).data;
      stream.sums.data = sums.from(head * shape_.spacing + row, 0).data;
      table[smaller(shape_.rows - row, max_dot_rows) - 1](stream, ahead);
    }
    stream.piece.data += from_.head_stride_bytes();
  }
}

}  // namespace tw::cpu
