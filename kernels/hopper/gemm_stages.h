// The ring of stages of the Hopper GEMM: where things lie in it, and how it is multiplied.
#pragma once

#include "hopper/barrier.h"
#include "hopper/wgmma.h"

namespace tw::hopper {

template <class T, GemmLayout layout, GemmConfig config>
class GemmStages {
 public:
  using Sums = WgmmaSums<T, config.tile_n>;
  static constexpr int slabs = config.tile_m / (config.warps_m * warp_rows);
  static constexpr int a_bytes = config.tile_m * row_bytes;
  static constexpr int bytes = config.stage_bytes(sizeof(T));
  static constexpr int parts = row_bytes / wgmma_k_bytes;
  static_assert(config.tile_k * sizeof(T) == row_bytes && config.warps_n == 1);

  TW_INLINE GemmStages(uint32_t base, int count) : ring(base, count), base_(base), count_(count) {}

  TW_INLINE uint32_t address(int stage) const {
    return base_ + ring_offset(config, layout.store) + stage * bytes;
  }

  // One for each row of the tile, and then those of its columns.
  TW_INLINE float* scales(int stage) const {
    return reinterpret_cast<float*>(
        shared_pointer(address(count_) + stage * scale_bytes(config, layout)));
  }

  static TW_INLINE int sharing_blocks() { return cluster_size_x() * cluster_size_y(); }

  // Tells each block that loads into this stage that this warp is done with it.
  TW_INLINE void release(int stage) const {
    if constexpr (layout.has_block_scales()) {
      ring.empty(stage).arrive();  // each lane has read its own scales
    }
    if (lane_index() < sharing_blocks()) {
      ring.empty(stage).arrive_in_block(cluster_rank(0, 0, place_z()) + lane_index());
    }
  }

  // Waits for the next stage, and returns its number.
  TW_INLINE int take() {
    const int stage = ring.stage();
    ring.wait_until_full();
    ring.advance();
    return stage;
  }

  // Starts the product of one stage's A, in a slab of the rows from `row` on, and another's B.
  TW_INLINE void multiply(Sums& sums, int a_stage, int row, int b_stage, bool adds,
                          int slab = 0) const {
    const Descriptor<layout.a_k_major, config.tile_k> a = {address(a_stage) + row * row_bytes};
    const Descriptor<layout.b_k_major, config.tile_k> b = {address(b_stage) + a_bytes};
#pragma unroll
    for (int part = 0; part < parts; ++part) {
      sums.template multiply<layout.a_k_major, layout.b_k_major>(
          a.at(slab * warpgroup_rows, part), b.at(0, part), adds || part > 0 ? 1 : 0);
    }
  }

  Ring ring;

 private:
  const uint32_t base_;
  const int count_;
};

}  // namespace tw::hopper
