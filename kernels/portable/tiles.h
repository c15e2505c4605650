// The tiles that a GEMM kernel is to work out: those that the host laid out, or those of groups;
// and the pieces of them that each worker takes.
#pragma once

#include "common/gemm_extras.h"

namespace tw {

template <bool is_grouped, bool is_streamed = false>
struct Tiles {
  const GemmWork& work;
  const GemmExtras* extras;

  // For groups, only after the wait for earlier kernels.
  TW_INLINE const TileGrid& grid() const {
    if constexpr (is_grouped) {
      return *extras->schedule.grid;
    } else {
      return work.grid;
    }
  }

  // Where the tile that grid() has located begins.
  TW_INLINE Position corner(const Position& tile, int tile_m, int tile_n) const {
    if constexpr (is_grouped) {
      const GroupTile rows = extras->schedule.tiles[tile.row];
      return {0, rows.group, rows.first_row, tile.column * tile_n};
    } else {
      return {tile.outer, tile.inner, tile.row * tile_m, tile.column * tile_n};
    }
  }

  TW_INLINE Position corner(uint32_t index, int tile_m, int tile_n) const {
    return corner(grid().locate(index), tile_m, tile_n);
  }

  // Without Stream-K, a worker's pieces are whole tiles, `stride` apart. Either way they end with
  // one that is not in the grid.
  TW_INLINE Piece first_piece(uint32_t worker) const {
    if constexpr (is_streamed) {
      return extras->stream.first(worker);
    } else {
      return {worker};
    }
  }

  TW_INLINE Piece piece_after(const Piece& piece, uint32_t worker, uint32_t stride) const {
    if constexpr (is_streamed) {
      return extras->stream.after(piece, worker);
    } else {
      return {piece.tile + stride};
    }
  }

  // A reference, so that a whole tile's count stays among the kernel's arguments.
  TW_INLINE const int& steps(const Piece& piece) const {
    return is_streamed ? piece.steps : work.steps;
  }

  // For a kernel with extras, whose launch may have been for more tiles than there turn out to be.
  TW_INLINE bool has(uint32_t index) const {
    wait_for_earlier_kernels();
    return extras->condition.holds() && index < grid().count;
  }
};

}  // namespace tw
