// How a GPU keeps stored weights: in tiles of 16 rows by 128 of K, row of tiles after row of tiles.
//
// A tile is 32 shares, one for each lane, in the order in which NVIDIA's matrix instructions take
// their A operand. Share s has rows 2 * (s / 4) and the next, so the two columns that a gate or
// RoPE joins end up in one lane. It is 32 pairs of weights: pair p is in the even or the odd row by
// p % 2, at 8 * (p / 2) + 2 * (s % 4) and the next place along K.
//
// Each row has been divided by a power of two, its row scale, that suits it to the range of f16.
#pragma once

#include "common/arithmetic.h"
#include "common/blocks.h"

namespace tw {

struct WeightTile {
  static constexpr int rows = 16;
  static constexpr int depth = 128;
  static constexpr int shares = 32;
  static constexpr int pairs = 32;     // in a share
  static constexpr int row_pairs = 8;  // four shares have each

  // `words` words for each share or each pair of rows, from byte `start` of the tile. They lie in
  // chunks of at most 16 bytes: first every holder's first chunk, and so on.
  struct Section {
    int start;
    int words;
    int holders;

    [[nodiscard]] TW_INLINE constexpr int end() const { return start + 4 * words * holders; }
  };

  // A code's bits are split over two planes so that each holds a power of two.
  int low_bits;
  int high_bits;
  int groups;  // in a row of the tile
  Section low;
  Section high;
  // A word holds one group's f16s for two rows. If the block has multiples, it holds two groups'
  // bytes, each 128 too high, and one more word has the two rows' steps.
  Section scales;
  Section offsets;
  Section steps;
  Section offset_steps;

  [[nodiscard]] TW_INLINE constexpr int bytes() const { return offset_steps.end(); }

  static TW_INLINE constexpr WeightTile of(const BlockSummary& block) {
    WeightTile tile = {};
    tile.high_bits = block.bits == 6 ? 2 : block.bits % 2;
    tile.low_bits = block.bits - tile.high_bits;
    tile.groups = block.is_plain() ? 0 : depth / block.group;
    const int words = block.has_multiples ? tile.groups / 2 : tile.groups;
    const int step_words = block.has_multiples ? 1 : 0;
    tile.low = {0, 2 * tile.low_bits, shares};
    tile.high = {tile.low.end(), 2 * tile.high_bits, shares};
    tile.scales = {tile.high.end(), words, row_pairs};
    tile.offsets = {tile.scales.end(), block.has_offsets ? words : 0, row_pairs};
    tile.steps = {tile.offsets.end(), step_words, row_pairs};
    tile.offset_steps = {tile.steps.end(), block.has_offsets ? step_words : 0, row_pairs};
    return tile;
  }
};

// All but f32 weights are kept in tiles.
TW_INLINE constexpr bool is_tiled(const BlockSummary& block) {
  return block.bits < 32;
}

// An [n, k] matrix in device memory, padded with zeros to whole tiles. One of f32 is row-major, and
// has no row scales.
struct TiledWeights {
  char* data;
  float* row_scales;  // one for each padded row
  int n;
  int k;

  [[nodiscard]] TW_INLINE int tile_rows() const { return divide_up(n, WeightTile::rows); }
  [[nodiscard]] TW_INLINE int tile_columns() const { return divide_up(k, WeightTile::depth); }
  [[nodiscard]] TW_INLINE int padded_k() const { return round_up(k, WeightTile::depth); }
};

}  // namespace tw
