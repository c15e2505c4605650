// Brings a tile's sums from the registers of a cluster's blocks to the threads that finish them.
//
// They go through shared memory, with a line for each row of x. If a cluster has split K, its
// blocks take the rows of x in turn, and each sends its part of a row straight to that block.
#pragma once

#include "common/linear_config.h"
#include "hopper/barrier.h"
#include "hopper/wgmma.h"
#include "portable/static_for.h"

namespace tw::hopper {

template <LinearConfig config, int pitch>
class SumLines {
 public:
  using Pair = Vector<float, 2>;
  static constexpr int blocks = config.cluster_k;
  static constexpr int rows = config.tile_m / blocks;  // that this block finishes

  // A lone block's lines may lie on its ring.
  TW_INLINE SumLines(uint32_t start, Barrier arrived) : start_(start), arrived_(arrived) {}

  // By one thread, before the barriers are published.
  TW_INLINE void initialize() const {
    if constexpr (blocks > 1) {
      arrived_.initialize(1);
    }
  }

  // Every multiplying thread calls this, after which it may read any total.
  template <int slabs>
  TW_INLINE void exchange(WgmmaSums<F16, config.tile_m> (&sums)[slabs]) const {
    if constexpr (blocks == 1) {
      sync_first<32 * config.warps>();
    } else if (thread_index() == 0) {
      arrived_.arrive_expecting(config.tile_m * config.tile_n * sizeof(float));
    }
    static_for<slabs>([&](int slab) {
      sums[slab].settle();
      const int column =
          (slab * config.warps + warp_index()) * WeightTile::rows + lane_index() / 4 * 2;
      static_for<config.tile_m / 4>([&](int index) {
        const Vector<float, 4> four = sums[slab].group(index / 2);
        send(8 * (index / 2), sums[slab].column(0) + index % 2, column,
             {four[index % 2], four[index % 2 + 2]});
      });
    });
    if constexpr (blocks == 1) {
      sync_first<32 * config.warps>();
    } else {
      arrived_.wait(0);
    }
  }

  // `row` is one of this block's. The parts are added in order.
  TW_INLINE Pair total(uint32_t row, int column) const {
    Pair sums = read(row / blocks, column);
    static_for<blocks - 1>([&](int index) {
      const Pair part = read((index + 1) * rows + row / blocks, column);
      sums = {sums[0] + part[0], sums[1] + part[1]};
    });
    return sums;
  }

 private:
  TW_INLINE uint32_t address(int line, int column) const {
    return start_ + 4 * (line * pitch + column);
  }

  TW_INLINE Pair& read(int line, int column) const {
    return *reinterpret_cast<Pair*>(shared_pointer(address(line, column)));
  }

  // The row is `first`, a multiple of 8, plus `more`.
  TW_INLINE void send(int first, uint32_t more, int column, const Pair& sums) const {
    if constexpr (blocks == 1) {
      read(first + more, column) = sums;
    } else {
      const int owner = static_cast<int>(more % blocks);
      const uint32_t to =
          address_in_block(address(place_z() * rows + more / blocks, column), owner);
      asm volatile(
          "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.f32 [%0], {%1, %2}, "
          "[%3];" ::"r"(to + first / blocks * 4 * pitch),
          "f"(sums[0]), "f"(sums[1]), "r"(address_in_block(arrived_.address, owner))
          : "memory");
    }
  }

  uint32_t start_;
  Barrier arrived_;
};

}  // namespace tw::hopper
