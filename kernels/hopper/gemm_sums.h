// The ways in which a warpgroup adds up its share of a tile: see GemmSumming.
//
// Where it stops to add partial sums to its totals, the tensor cores serve the other warpgroups.
#pragma once

#include "common/split.h"
#include "hopper/gemm_stages.h"

namespace tw::hopper {

template <class T, GemmLayout layout, GemmConfig config>
class TileSums {
 public:
  using Stages = GemmStages<T, layout, config>;
  using Sums = typename Stages::Sums;
  static constexpr int slabs = Stages::slabs;

  // The warpgroup has the rows from `first_row` on.
  TW_INLINE TileSums(Stages& stages, int first_row) : stages_(stages), first_row_(first_row) {}

  // The last wgmmas may still be running when this returns.
  TW_INLINE void start(const int& steps) {
    if constexpr (layout.summing == GemmSumming::direct) {
      add_directly(steps);
    } else {
#pragma unroll
      for (Sums& slab : totals) {
        slab = {};
      }
      if constexpr (layout.summing == GemmSumming::split) {
#pragma unroll 1
        for (int step = 0; step < steps; step += 3) {
          add_parts();
        }
      } else {
        add_stages(steps);
      }
    }
  }

  TW_INLINE void wait() {
    if constexpr (layout.summing == GemmSumming::direct) {
      wait_for_wgmma<0>();
      stages_.release(last_stage_);
#pragma unroll
      for (Sums& slab : totals) {
        slab.settle();
      }
    }
  }

  Sums totals[slabs];

 private:
  static constexpr int count = config.tile_n / 2;  // of a lane's sums in a slab

  TW_INLINE void add_directly(const int& steps) {
    auto& ring = stages_.ring;
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      const uint32_t stage = stages_.address(ring.stage());
      const Descriptor<layout.a_k_major, config.tile_k> a = {stage + first_row_ * row_bytes};
      const Descriptor<layout.b_k_major, config.tile_k> b = {stage + Stages::a_bytes};
      ring.wait_until_full();
      open_wgmma_group();
#pragma unroll
      for (int part = 0; part < Stages::parts; ++part) {
#pragma unroll
        for (int slab = 0; slab < slabs; ++slab) {
          totals[slab].template multiply<layout.a_k_major, layout.b_k_major>(
              a.at(slab * warpgroup_rows, part), b.at(0, part), part > 0 ? 1 : step);
        }
      }
      close_wgmma_group();
      wait_for_wgmma<1>();
      if (step > 0) {
        stages_.release(last_stage_);
      }
      last_stage_ = ring.stage();
      ring.advance();
    }
  }

  // The slabs take turns, since there are registers for the partial sums of only one. The next
  // one's stage and scales are got while this one's wgmmas run.
  TW_INLINE void add_stages(int steps) {
    constexpr bool by_columns = layout.summing == GemmSumming::column_scaled;
    int next_stage = stages_.take();
    Scales next(stages_.scales(next_stage), lane_row_);
#pragma unroll 1
    for (int left = steps - 1; left >= 0; --left) {
      const int stage = next_stage;
#pragma unroll
      for (int slab = 0; slab < slabs; ++slab) {
        open_wgmma_group();
        stages_.multiply(partial_, stage, first_row_, stage, false, slab);
        close_wgmma_group();
        Scales scales = next;
        scales.combine();
        if (slab == slabs - 1 && left > 0) {
          next_stage = stages_.take();
        }
        next = {stages_.scales(next_stage), lane_row_ + (slab + 1) % slabs * warpgroup_rows};
        wait_for_wgmma<0>();
        if (slab == slabs - 1 && !by_columns) {
          stages_.release(stage);
        }
        promote(totals[slab], scales);
      }
      if constexpr (by_columns) {
        stages_.release(stage);
      }
    }
  }

  // Three stages hold the low, high and middle parts of both operands. The largest product comes
  // last, so that the others are not cut off at its precision.
  TW_INLINE void add_parts() {
    static_assert(slabs == 1);
    const int low = stages_.take();
    const int high = stages_.take();
    open_wgmma_group();
    stages_.multiply(partial_, low, first_row_, high, false);
    stages_.multiply(partial_, high, first_row_, low, true);
    close_wgmma_group();
    const int middle = stages_.take();
    stages_.multiply(partial_, middle, first_row_, middle, true);
    close_wgmma_group();
    wait_for_wgmma<1>();
    stages_.release(low);
    stages_.multiply(partial_, middle, first_row_, high, true);
    stages_.multiply(partial_, high, first_row_, middle, true);
    stages_.multiply(partial_, high, first_row_, high, true);
    close_wgmma_group();
    wait_for_wgmma<0>();
    stages_.release(high);
    stages_.release(middle);
    promote(totals[0], [](int /*index*/) { return 1 / (split_factor * split_factor); });
  }

  // What each of a lane's partial sums is multiplied by. Those of rows and blocks are read ahead of
  // their use; those of single columns are too many for that.
  class Scales {
   public:
    TW_INLINE Scales(const float* scales, int lane_row) : columns_(scales + config.tile_m) {
#pragma unroll
      for (int index = 0; index < 2; ++index) {
        rows_[index] = layout.has_block_scales() ? scales[lane_row + index * 8] : 1;
      }
#pragma unroll
      for (int index = 0; index < blocks; ++index) {
        blocks_[index] = layout.summing == GemmSumming::block_scaled ? columns_[index] : 1;
      }
    }

    TW_INLINE void combine() {
#pragma unroll
      for (int index = 0; index < 2 * blocks; ++index) {
        products_[index] = rows_[index % 2] * blocks_[index / 2];
      }
    }

    TW_INLINE float operator()(int index) const {
      const float product = products_[index / 32 * 2 + index / 2 % 2];
      return layout.summing == GemmSumming::column_scaled
                 ? product * columns_[Sums::column(index / 4) + index % 2]
                 : product;
    }

   private:
    static constexpr int blocks = divide_up(config.tile_n, 64);

    const float* columns_;
    float rows_[2];
    float blocks_[blocks];
    float products_[2 * blocks];
  };

  template <class ScaleOf>
  TW_INLINE void promote(Sums& slab, const ScaleOf& scale_of) {
    partial_.settle();
#pragma unroll
    for (int index = 0; index < count; ++index) {
      const float total = bit_cast<float>(slab.bits[index]) +
                          scale_of(index) * bit_cast<float>(partial_.bits[index]);
      slab.bits[index] = bit_cast<uint32_t>(total);
    }
  }

  Stages& stages_;
  const int first_row_;
  const int lane_row_ = first_row_ + warp_index() % 4 * warp_rows + Sums::row(0);
  int last_stage_ = 0;  // which the running wgmmas read
  Sums partial_;
};

}  // namespace tw::hopper
