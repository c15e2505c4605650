// The arguments of the GPU kernels that make up a matmul.
#pragma once

#include "common/matrix.h"
#include "common/tile_grid.h"

namespace tw {

// An m x n output and how to finish it.
struct Output {
  Epilogue epilogue;
  int m;
  int n;
};

// Which sums each block works out.
struct GemmWork {
  TileGrid grid;
  int steps;    // tiles of K that a block takes; those past the end count as zeros
  bool sliced;  // the outer batch axis numbers slices of K

  [[nodiscard]] TW_INLINE int slice(const Position& tile) const { return sliced ? tile.outer : 0; }
};

struct GemmArguments {
  GemmWork work;
  int k;
  Matrix a;  // [m, k]
  Matrix b;  // [n, k]: transposed, so that both operands are read by the same code
  Output output;
};

// The driver's description of a tensor to Hopper's TMA unit.
struct alignas(64) TensorMap {
  uint64_t opaque[16];
};

// How the Hopper loop reads an operand, besides its map.
struct TmaOperand {
  bool has_outer;  // false: it is broadcast along that batch axis, whose size in the map is 1
  bool has_inner;
  uint16_t share;  // the lines of each tile that one block loads
};

// Each map has the axes: contiguous, strided, inner batch, outer batch. What a block needs for its
// first load lies together, since each 64 bytes of arguments cost a miss in the constant cache.
struct HopperGemmArguments {
  GemmWork work;
  int stages;
  int prefetch;
  TmaOperand a;
  TmaOperand b;
  TensorMap a_map;
  TensorMap b_map;
  TensorMap out_map;  // unused unless the kernel stores by TMA
  Output output;
};

// `sums` is dense: [slices, batch.outer, batch.inner, m, n].
struct AddSlicesArguments {
  static constexpr int threads = 128;

  const void* sums;
  int slices;
  Batch batch;
  Output output;
};

// The rows of `to` are contiguous, aligned, and padded to whole chunks.
template <class From>
struct BasicRelayoutArguments {
  static constexpr int threads = 256;
  static constexpr int chunk_bytes = 16;

  From from;
  Matrix to;
  int rows;
  int columns;
  int block_chunks;  // a block copies threads / block_chunks rows of this many chunks
  TileGrid grid;
  int zeros = 0;  // the least that follow each row
};
using RelayoutArguments = BasicRelayoutArguments<Matrix>;

}  // namespace tw
