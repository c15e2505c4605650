// How a linear layer on a GPU is cut up, and the resources that follow from it. The host and the
// kernels both take their sizes from here.
#pragma once

#include "common/gemm_config.h"
#include "common/weight_tile.h"

namespace tw {

enum class LinearLoop : int32_t {
  stream,  // a few rows of x stay in shared memory, and each warp streams its own weights past them
  tiled,   // Hopper: tiles of both operands go through a ring of stages to wgmma
  matmul   // the weights are unpacked for the matmul's loops
};

struct LinearConfig {
  static constexpr int max_cluster_k = 8;

  MainLoop family = MainLoop::hopper;
  LinearLoop loop = LinearLoop::stream;

  int tile_m = 1;   // rows of x that a block takes
  int tile_n = 16;  // rows of the weights. Compiled into the tiled loop only
  int warps = 8;    // of 32 lanes each, that multiply
  int stages = 4;   // tiles of K in shared memory, for each warp of the streaming loop or for all
                    // of the tiled one. Compiled into the streaming loop only

  // Read at run time.
  int cluster_k = 1;  // tiled: blocks that split K and add up through shared memory
  int prefetch = 0;   // stream: each warp's further tiles asked into L2 before x is ready
};

// What the code that reads x is compiled for.
struct RowFormat {
  int chunk = 0;  // elements in one access. Only 1 allows any stride and alignment
  bool has_norm = false;
};

// The streaming loop's shared memory, in bytes from its start.
struct StreamMemory {
  static constexpr int max_rows = 8;
  static constexpr int exchange_bytes = 512;

  int rings;
  int x;
  int pitch;  // of x: the padding puts eight rows in separate banks
  int sums;
  int bytes;

  static TW_INLINE constexpr StreamMemory of(const LinearConfig& config, int tile_bytes,
                                             int padded_k) {
    StreamMemory memory = {};
    memory.rings = exchange_bytes + round_up(8 * config.warps * config.stages, 128);
    memory.x = memory.rings + config.warps * config.stages * tile_bytes;
    memory.pitch = 2 * padded_k + 16;
    memory.sums = memory.x + config.tile_m * memory.pitch;
    const int slots = config.tile_n / WeightTile::rows + config.warps;
    memory.bytes = memory.sums + slots * config.tile_m * WeightTile::rows * 4;
    return memory;
  }
};

// The tiled loop's: the barriers, then the stages, whose place the sums take at the end.
struct TiledMemory {
  static constexpr int ring = 1024;

  int x_bytes;  // a stage has x and then the weights
  int stage_bytes;
  int pitch;  // of the sums, in floats
  int bytes;

  static TW_INLINE constexpr TiledMemory of(const LinearConfig& config, int tile_bytes) {
    TiledMemory memory = {};
    memory.x_bytes = config.tile_m * WeightTile::depth * 2;
    memory.stage_bytes =
        round_up(memory.x_bytes + config.tile_n / WeightTile::rows * tile_bytes, 1024);
    memory.pitch = config.tile_n + 4;
    memory.bytes =
        ring + larger(config.stages * memory.stage_bytes, config.tile_m * memory.pitch * 4);
    return memory;
  }
};

namespace hopper {

// As in the matmul, only whole warpgroups can trade registers.
TW_INLINE constexpr bool trades_registers(const LinearConfig& config) {
  return config.tile_m * config.tile_n / config.warps > 64 * 32;
}

// Two blocks of a small tile share a processor, so that the next kernel can start its loads.
TW_INLINE constexpr int resident_blocks(const LinearConfig& config) {
  return config.tile_m * config.tile_n <= 32 * 128 && config.warps <= 8 ? 2 : 1;
}

}  // namespace hopper

TW_INLINE constexpr int thread_count(const LinearConfig& config) {
  const int loaders = hopper::trades_registers(config) ? 4 : 1;
  return 32 * (config.warps + (config.loop == LinearLoop::tiled ? loaders : 0));
}

}  // namespace tw
