// How a GPU GEMM is cut up, and the resources that follow from it. The host and the kernels both
// take their sizes from here.
#pragma once

#include "common/arithmetic.h"

namespace tw {

enum class MainLoop : int32_t { portable, hopper };

// Stored picks name only the fields that differ from these defaults, so those must never change.
struct GemmConfig {
  MainLoop loop = MainLoop::hopper;

  // Compiled into the kernel.
  int tile_m = 128;
  int tile_n = 128;
  int tile_k = 64;
  int warps_m = 4;  // the warps that share a tile, along each axis
  int warps_n = 1;
  int teams = 1;        // Hopper: sets of such warps, which take alternate tiles
  int store_slots = 2;  // Hopper: TMA stores that each warp keeps in flight

  // Tiles of K in shared memory. Compiled into the portable loop only.
  int stages = 4;

  // Read at run time, so changing one compiles nothing.
  int cluster_m = 1;  // Hopper: blocks that share each tile of B
  int cluster_n = 1;  // Hopper: blocks that share each tile of A
  int cluster_k = 1;  // Hopper: blocks that split K and add up through shared memory
  int slices = 1;     // splits of K that go to scratch memory, for a second kernel to add up
  int stream_k = 0;   // last waves of tiles whose steps are shared out evenly; 0 is another kernel
  int band = 8;       // rows of tiles that are visited together, to share operands in L2
  int prefetch = 0;   // Hopper: tiles of K asked into L2 while the previous kernel still runs
  int swap = 0;       // 1: work out the transposed product, so that a small M meets a narrow tile_n

  // Portable: the operands, after any swap, that are read in place even if they are not aligned: 1
  // for A, 2 for B, 3 for both. Each of those is another kernel.
  int gather = 0;

  [[nodiscard]] TW_INLINE constexpr int cluster_size() const {
    return cluster_m * cluster_n * cluster_k;
  }
  [[nodiscard]] TW_INLINE constexpr int multiplying_warps() const {
    return warps_m * warps_n * teams;
  }
  [[nodiscard]] TW_INLINE constexpr int stage_bytes(int element_size) const {
    return (tile_m + tile_n) * tile_k * element_size;
  }
};

// How results leave a kernel: by TMA, or by plain stores with lanes side by side in a row or in a
// column. Plain stores serve any strides and the whole epilogue.
enum class GemmStore : int32_t { tma, rows, columns };

// How the Hopper loop adds up. Tensor cores truncate their sums, to 14 bits for FP8, so all but the
// first way take them out after a short run and add them to totals in ordinary f32.
enum class GemmSumming : int32_t {
  direct,
  promoted,       // after each 128 of K
  block_scaled,   // the same, times a scale for each row and one for each 64 columns
  column_scaled,  // the same, with one for each column
  split,          // f32 as three bf16 parts: six products for each 64 of K
};

// How much of the epilogue a kernel has code for.
enum class GemmFinish : int32_t {
  basic,   // an Epilogue
  scaled,  // and before it f32 scales of rows and columns, on Hopper
  whole,
};

// What a kernel is compiled for besides its types and config.
struct GemmLayout {
  bool a_k_major = true;  // K is the contiguous axis
  bool b_k_major = true;
  GemmStore store = GemmStore::rows;
  GemmSumming summing = GemmSumming::direct;
  GemmFinish finish = GemmFinish::basic;
  bool is_grouped = false;
  bool is_conditional = false;  // see Condition
  bool is_streamed = false;     // see StreamK
  bool gathers_a = false;       // see TileGatherer
  bool gathers_b = false;

  [[nodiscard]] TW_INLINE constexpr bool has_block_scales() const {
    return summing == GemmSumming::block_scaled || summing == GemmSumming::column_scaled;
  }
  [[nodiscard]] TW_INLINE constexpr bool may_have_no_tiles() const {
    return is_grouped || is_conditional;
  }
  [[nodiscard]] TW_INLINE constexpr bool has_extras() const {
    return summing != GemmSumming::direct || finish != GemmFinish::basic || may_have_no_tiles() ||
           is_streamed;
  }
};

// Sums wait in shared memory with this much room after each row, which keeps the matrix
// instructions' lanes in separate banks.
constexpr int sum_row_padding = 8;

TW_INLINE constexpr int staged_sum_bytes(int rows, int columns, int sum_size = 4) {
  return rows * (columns + sum_row_padding) * sum_size;
}

namespace portable {

constexpr int max_step_rows = 32;

TW_INLINE constexpr int shared_bytes(const GemmConfig& config, int element_size) {
  const int patch_bytes =
      staged_sum_bytes(max_step_rows, config.tile_n / config.warps_n, larger(element_size, 4));
  return larger(config.stages * config.stage_bytes(element_size),
                config.multiplying_warps() * patch_bytes);
}

}  // namespace portable

namespace hopper {

constexpr int row_bytes = 128;  // of every tile in shared memory: the width of TMA's swizzle
constexpr int warp_rows = 16;   // of one wgmma
constexpr int patch_columns = 32;
constexpr int max_stages = 30;
constexpr int barrier_bytes = 2 * 8 * (max_stages + 2);

// Sums that outgrow an even share of the registers take them from the loading warps. Only whole
// warpgroups can trade registers, so those then have idle companions.
TW_INLINE constexpr bool trades_registers(const GemmConfig& config, const GemmLayout& layout) {
  return config.multiplying_warps() > 4 &&
         (config.tile_m * config.tile_n / config.warps_m > 64 * 32 || layout.has_extras());
}

TW_INLINE constexpr int thread_count(const GemmConfig& config, const GemmLayout& layout) {
  const int loaders = layout.has_block_scales() ? 3 : 2;
  return 32 * (config.multiplying_warps() + (trades_registers(config, layout) ? 4 : loaders));
}

TW_INLINE constexpr int staging_bytes_per_warp(const GemmConfig& config, GemmStore store) {
  return store == GemmStore::tma ? config.store_slots * warp_rows * row_bytes
                                 : staged_sum_bytes(warp_rows, patch_columns);
}

// Shared memory holds the barriers, each warp's staging area, the ring of stages, and then any
// block scales of each stage.
constexpr int staging_offset = 1024;
static_assert(barrier_bytes <= staging_offset);

TW_INLINE constexpr int ring_offset(const GemmConfig& config, GemmStore store) {
  return staging_offset + config.multiplying_warps() * staging_bytes_per_warp(config, store);
}

TW_INLINE constexpr int scale_bytes(const GemmConfig& config, const GemmLayout& layout) {
  return layout.has_block_scales() ? (config.tile_m + config.tile_n) * 4 : 0;
}

TW_INLINE constexpr int shared_bytes(const GemmConfig& config, int element_size,
                                     const GemmLayout& layout) {
  const int spilled_sums = config.cluster_k > 1 ? config.tile_m * config.tile_n * 4 : 0;
  const int stage_bytes = config.stage_bytes(element_size) + scale_bytes(config, layout);
  return ring_offset(config, layout.store) + larger(config.stages * stage_bytes, spilled_sums);
}

}  // namespace hopper
}  // namespace tw
