// The order in which blocks take the tiles of a batch of outputs.
#pragma once

#include "common/arithmetic.h"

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

struct TileGrid {
  uint32_t rows;  // of tiles in one matrix
  uint32_t columns;
  uint32_t band;   // at most `rows`
  uint32_t inner;  // the size of the batch's inner axis
  uint32_t count;  // of tiles in the whole batch

  // Tiles run down each column of a band of rows, so those in flight together form a near square
  // and share operands in L2. Bands alternate in direction, to start where the last one ended.
  [[nodiscard]] TW_INLINE Position corner(uint32_t index, int tile_m, int tile_n) const {
    const uint32_t matrix = index / (rows * columns);
    const uint32_t in_matrix = index % (rows * columns);
    const uint32_t band_index = in_matrix / (band * columns);
    const uint32_t in_band = in_matrix % (band * columns);
    const uint32_t height = smaller(band, rows - band_index * band);
    const uint32_t row = band_index * band + in_band % height;
    const uint32_t column = band_index % 2 == 0 ? in_band / height : columns - 1 - in_band / height;
    return {static_cast<int>(matrix / inner), static_cast<int>(matrix % inner),
            static_cast<int>(row) * tile_m, static_cast<int>(column) * tile_n};
  }
};

}  // namespace tw
