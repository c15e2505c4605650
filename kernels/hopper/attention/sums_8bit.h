// A warp's weighted sums of V in the 8-bit loop.
//
// The tensor cores add e4m3 products with only about 14 bits, which would turn a long sequence to
// noise. After each run of tiles the sums therefore move to f32 totals in shared memory.
#pragma once

#include "hopper/attention/block.h"

namespace tw::hopper {

template <AttentionConfig config>
class Sums8Bit {
 public:
  using PerRow = float[2];

  // The outputs' columns, then those of V's ones.
  WgmmaSums<E4M3, config.value_size + config.ones()> recent = {};

  // Takes out the sums of the weights, once their product has been waited for. Left in for more
  // than a tile, numbers of one sign would lose their last bits.
  TW_INLINE void take_weights(PerRow& weights) {
    recent.settle();
#pragma unroll
    for (int slot = 0; slot < 2; ++slot) {
      uint32_t& sum = recent.bits[4 * groups + 2 * slot];
      weights[slot] = bit_cast<float>(sum);
      sum = bit_cast<uint32_t>(0 * weights[slot]);  // with a constant, wgmma would be serialised
    }
    recent.settle();
  }

  // The sums are in the unit of the latest V. One of zeros has no scale, and fits any.
  TW_INLINE bool has_unit(float value_scale) const {
    return value_scale == unit_ || value_scale == 0;
  }

  TW_INLINE void rescale(const PerRow& ratios, float value_scale) {
    const float unit = value_scale == 0 ? unit_ : value_scale;
    const float change = unit_ * reciprocal_fast(unit);
    unit_ = unit;
#pragma unroll
    for (int slot = 0; slot < 2; ++slot) {
      totals_ratios_[slot] *= ratios[slot] * change;
    }
#pragma unroll
    for (int index = 0; index < 4 * groups; ++index) {
      const float sum = bit_cast<float>(recent.bits[index]);
      recent.bits[index] = bit_cast<uint32_t>(sum * (ratios[index / 2 % 2] * change));
    }
  }

  // `ratios` brings all that has been summed to the level of what follows.
  TW_INLINE void move_to_totals(const PerRow& ratios) {
    const WarpBand<config.value_size> sums = all();
#pragma unroll
    for (int group = 0; group < groups; ++group) {
      const float* four = &sums.values[group / 2][group % 2 * 4];
      total(group) = {four[0], four[1], four[2], four[3]};
    }
    recent = {};
    has_totals_ = true;
    totals_ratios_[0] = ratios[0];
    totals_ratios_[1] = ratios[1];
  }

  // In units of unit().
  TW_INLINE WarpBand<config.value_size> all() const {
    WarpBand<config.value_size> sums;
#pragma unroll
    for (int index = 0; index < 4 * groups; ++index) {
      sums.values[index / 8][index % 8] = bit_cast<float>(recent.bits[index]);
    }
    if (has_totals_) {
#pragma unroll
      for (int group = 0; group < groups; ++group) {
        const Vector<float, 4> earlier = total(group);
#pragma unroll
        for (int index = 0; index < 4; ++index) {
          sums.values[group / 2][group % 2 * 4 + index] +=
              earlier[index] * totals_ratios_[index / 2];
        }
      }
    }
    return sums;
  }

  TW_INLINE float unit() const {
    return unit_;
  }

 private:
  static constexpr int groups = config.value_size / 8;

  // Each thread has totals of its own.
  static TW_INLINE Vector<float, 4>& total(int group) {
    auto* totals = reinterpret_cast<Vector<float, 4>*>(shared_memory() + totals_offset(config, 1));
    return totals[group * config.warps * lane_count + thread_index()];
  }

  float unit_ = 1;
  PerRow totals_ratios_ = {};  // bring the totals to the level and unit of the recent sums
  bool has_totals_ = false;
};

}  // namespace tw::hopper
