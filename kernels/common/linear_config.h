// How a linear layer on a GPU is cut up, and the resources that follow from it. The host and the
// kernels both take their sizes from here.
#pragma once

#include "common/gemm_config.h"
#include "common/linear.h"
#include "common/weight_tile.h"

namespace tw {

enum class LinearLoop : int32_t {
  stream,  // a few rows of x stay in shared memory, and each warp streams its own weights past them
  tiled,   // Hopper: tiles of both operands go through a ring of stages to wgmma
  matmul   // the weights are unpacked for the matmul's loops
};

// All is compiled in, but for the streaming loop's tile.
struct LinearConfig {
  MainLoop family = MainLoop::hopper;
  LinearLoop loop = LinearLoop::stream;
  int tile_m = 1;     // rows of x that a block takes
  int tile_n = 16;    // rows of the weights
  int warps = 8;      // of 32 lanes each, that multiply
  int stages = 4;     // tiles of K in shared memory: for each warp if streaming, and else for all
  int cluster_k = 1;  // tiled: blocks that split K and add up through shared memory
};

// What the code that reads x is compiled for.
struct RowFormat {
  int chunk = 0;  // elements in one access. Only 1 allows any stride and alignment
  int batch = 0;  // chunks that a thread loads at once
  Norm norm = Norm::none;
  bool has_weight = false;
  bool has_bias = false;
};

// What the code that writes the outputs is compiled for. With all this left to run time it took a
// third of a large tile's time.
struct OutputFormat {
  // All outputs and the residual are of `dtype`, in contiguous and aligned pairs.
  bool is_plain = false;
  DType dtype = DType::f32;
  Activation activation = Activation::none;
  bool is_gated = false;
  bool has_residual = false;
  bool has_rope = false;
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

// The tiled loop's: the barriers, the stages, and the sums. Those take the stages' place, unless
// other blocks send them.
struct TiledMemory {
  static constexpr int ring = 1024;

  int x_bytes;  // a stage has x and then the weights
  int stage_bytes;
  int pitch;  // of the sums, in floats
  int sums;
  int bytes;

  static TW_INLINE constexpr TiledMemory of(const LinearConfig& config, int tile_bytes) {
    TiledMemory memory = {};
    memory.x_bytes = config.tile_m * WeightTile::depth * 2;
    memory.stage_bytes =
        round_up(memory.x_bytes + config.tile_n / WeightTile::rows * tile_bytes, 1024);
    memory.pitch = config.tile_n + 4;
    const int end = ring + config.stages * memory.stage_bytes;
    memory.sums = config.cluster_k > 1 ? end : ring;
    memory.bytes = larger(end, memory.sums + config.tile_m * memory.pitch * 4);
    return memory;
  }
};

namespace hopper {

// As in the matmul, only whole warpgroups can trade registers.
TW_INLINE constexpr bool trades_registers(const LinearConfig& config) {
  return config.tile_m * config.tile_n / config.warps > 64 * 32;
}

// Two blocks of a small tile share a processor, since eight warps would leave it waiting on their
// latencies.
TW_INLINE constexpr int resident_blocks(const LinearConfig& config) {
  const int most = config.cluster_k > 1 ? 64 * 128 : 32 * 128;
  return config.tile_m * config.tile_n <= most && config.warps <= 8 ? 2 : 1;
}

}  // namespace hopper

// On Hopper, further warps only start loads.
TW_INLINE constexpr int thread_count(const LinearConfig& config) {
  if (config.loop == LinearLoop::tiled) {
    return 32 * (config.warps + (hopper::trades_registers(config) ? 4 : 2));
  }
  return 32 * (config.warps + (config.family == MainLoop::hopper ? 1 : 0));
}

}  // namespace tw
