// Writes a block of sums through the epilogue, in the direction in which the output is contiguous.
#pragma once

#include "cpu/simd/epilogue.h"
#include "cpu/simd/pack.h"

HWY_BEFORE_NAMESPACE();
namespace tw::cpu::HWY_NAMESPACE {

// Finishes rows into `buffer` and transposes them straight into the output, in whole vectors.
template <class Rounding>
void finish_then_transpose(const Epilogue& epilogue, const Sums& sums, Words buffer) {
  const Matrix& out = epilogue.out;
  const int64_t size = info(out.dtype).size;
  const int64_t pitch = buffer.stride / size;
  Epilogue staged = epilogue;
  staged.out = {buffer.data, out.dtype, pitch, 1};
  if (staged.bias.data != nullptr) {
    staged.bias.data = address_of(staged.bias, sums.row, sums.column);
  }
  finish_by_rows<Rounding>(staged, {sums.words, sums.dtype, 0, 0, sums.rows, sums.columns});
  const Lines lines = {buffer.data, 1, pitch, sums.columns, sums.rows};
  const Words to = {address_of(out, sums.row, sums.column), out.column_stride * size};
  (size < word_bytes ? pack<Format<BF16, BF16>, Direction::along>
                     : pack<Format<float, float>, Direction::along>)(lines, to);
}

// Slower, but it takes any number of rows, and reads a c that lies as the output does.
template <class Rounding>
void transpose_then_finish(const Epilogue& epilogue, const Sums& sums, Words buffer) {
  const Lines lines = {sums.words.data, sums.words.stride / word_bytes, 1, sums.rows, sums.columns};
  pack<Format<float, float>, Direction::across>(lines, buffer);
  finish_by_rows<Rounding>(epilogue.transposed(),
                           {buffer, sums.dtype, sums.column, sums.row, sums.columns, sums.rows});
}

// For an output whose columns are contiguous, or nearly so, a piece at a time.
template <class Rounding>
void finish_by_columns(const Epilogue& epilogue, const Sums& sums) {
  constexpr int64_t side = 64;
  alignas(cache_line) std::array<std::byte, side * side * word_bytes> buffer;
  const bool reads_columns = epilogue.c.data != nullptr || epilogue.bias.row_stride != 0;
  const int64_t whole =
      reads_columns || epilogue.out.row_stride != 1 ? 0 : sums.rows - sums.rows % (2 * lanes);
  for (int64_t row = 0, rows = 0; row < sums.rows; row += rows) {
    rows = smaller(side, (row < whole ? whole : sums.rows) - row);
    for (int64_t column = 0; column < sums.columns; column += side) {
      const Sums piece = {
          sums.words.from(row, column), sums.dtype, sums.row + row,
          sums.column + column,         rows,       smaller(side, sums.columns - column)};
      (row < whole
           ? finish_then_transpose<Rounding>
           : transpose_then_finish<Rounding>)(epilogue, piece, {buffer.data(), side * word_bytes});
    }
  }
}

template <class Rounding>
void finish(const Epilogue& epilogue, const Sums& sums) {
  if (const Matrix& out = epilogue.out;
      out.column_stride != 1 &&
      (out.row_stride == 1 || (out.row_stride > 1 && out.row_stride < out.column_stride))) {
    finish_by_columns<Rounding>(epilogue, sums);
  } else {
    finish_by_rows<Rounding>(epilogue, sums);
  }
}

}  // namespace tw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
