// The order in which blocks take the tiles of a batch of outputs.
#pragma once

#include "common/arithmetic.h"
#include "common/matrix.h"

namespace tw {

// A place in a batch of matrices.
struct Position {
  int outer;
  int inner;
  int row;
  int column;

  [[nodiscard]] TW_INLINE Position moved(int rows, int columns) const {
    return {outer, inner, row + rows, column + columns};
  }
};

// Tiles run down each column of a band of rows, so those in flight together form a near square and
// share operands in L2. Bands alternate in direction, to start where the last one ended.
struct TileGrid {
  uint32_t rows;  // of tiles in one matrix
  uint32_t columns;
  uint32_t count;  // of tiles in the whole batch: at most 2^31 - 1
  Divisor matrix_tiles;
  Divisor band_tiles;
  Divisor band_rows;
  Divisor last_band_rows;
  Divisor inner;  // the size of the batch's inner axis

  static TW_INLINE TileGrid of(int64_t rows, int64_t columns, int64_t band, const Batch& batch) {
    band = smaller(band, rows);
    return {static_cast<uint32_t>(rows),
            static_cast<uint32_t>(columns),
            static_cast<uint32_t>(rows * columns * batch.inner * batch.outer),
            Divisor::of(rows * columns),
            Divisor::of(band * columns),
            Divisor::of(band),
            Divisor::of((rows - 1) % band + 1),
            Divisor::of(batch.inner)};
  }

  // The place of a tile, with rows and columns counted in tiles.
  [[nodiscard]] TW_INLINE Position locate(uint32_t index) const {
    const uint32_t matrix = matrix_tiles.quotient(index);
    const uint32_t in_matrix = matrix_tiles.remainder(index);
    const uint32_t band = band_tiles.quotient(in_matrix);
    const uint32_t in_band = band_tiles.remainder(in_matrix);
    const uint32_t first_row = band * band_rows.value;
    const uint32_t column = first_row + band_rows.value < rows ? band_rows.quotient(in_band)
                                                               : last_band_rows.quotient(in_band);
    const uint32_t row = first_row + in_band - column * smaller(band_rows.value, rows - first_row);
    return {static_cast<int>(inner.quotient(matrix)), static_cast<int>(inner.remainder(matrix)),
            static_cast<int>(row), static_cast<int>(band % 2 == 0 ? column : columns - 1 - column)};
  }

  [[nodiscard]] TW_INLINE Position corner(uint32_t index, int tile_m, int tile_n) const {
    const Position tile = locate(index);
    return {tile.outer, tile.inner, tile.row * tile_m, tile.column * tile_n};
  }
};

}  // namespace tw
