#include "cpu/attention/streamed.h"

#include <algorithm>

namespace tw::cpu {
namespace {

// Fetched ahead for each pass over a piece. More than this is out of the L1 cache before its turn.
constexpr int64_t ahead_bytes = 8192;

// The first touch of a page of memory waits for the page tables, so it comes earlier still.
constexpr int far_pieces = 3;
constexpr int far_lines = 4;

}  // namespace

StreamedKeys::StreamedKeys(const Kernels& kernels, const KeyRows& from, int rows, int end)
    : kernels_(kernels),
      from_(from),
      rows_(rows),
      passes_(divide_up(rows, max_dot_rows)),
      end_(end) {
  const auto keys = static_cast<unsigned>(ahead_bytes * passes_ / from.row_bytes());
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
  const bool is_dense = from_.stride_bytes() == from_.row_bytes();
  const int64_t run_bytes = from_.row_bytes() * (is_dense ? block_keys : 1);
  return {.next = first,
          .end = first + run_bytes,
          .run_bytes = run_bytes,
          .stride = is_dense ? run_bytes : from_.stride_bytes(),
          .advance = key < end_ ? cache_line / passes_ : 0};
}

void StreamedKeys::run_piece(const StreamKernels::Table& table, Stream stream, int key) const {
  const std::byte* far = from_.address(smaller(key + far_pieces * piece_keys_, end_ - 1));
  for (int line = 0; line < far_lines; ++line) {
    __builtin_prefetch(far + line * cache_line);
  }
  Lookahead ahead = look_ahead(key + piece_keys_);
  for (int rows = rows_; rows > 0; rows -= max_dot_rows) {
    table[smaller(rows, max_dot_rows) - 1](stream, ahead);
    stream.rows = stream.rows.from(max_dot_rows, 0);
    stream.sums = stream.sums.from(max_dot_rows, 0);
  }
}

}  // namespace tw::cpu
