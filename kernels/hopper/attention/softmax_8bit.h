// The online softmax of the 8-bit loop, whose weights are e4m3.
//
// A row's level does not follow each new top score. It leaves room above, and moves only when a
// weight would not fit, so most tiles need no exchange between lanes and no rescaling of the sums.
#pragma once

#include "hopper/e4m3.h"
#include "portable/attention/softmax.h"

namespace tw::hopper {

// `to_log2` is as in weight_of().
template <AttentionConfig config>
class Softmax8Bit : public OnlineSoftmax<config, MatrixStep<BF16>> {
  using Base = OnlineSoftmax<config, MatrixStep<BF16>>;
  using Base::level_;
  using Base::slots;
  using Base::sum_;
  using typename Base::PerRow;
  using typename Base::Scores;

 public:
  // Whether this lane's top scores would have weights past e4m3's largest, 448.
  TW_INLINE bool is_too_low(const PerRow& tops, const PerRow& to_log2) const {
    bool fits = true;
#pragma unroll
    for (int slot = 0; slot < slots; ++slot) {
      fits &= in_units(tops[slot], to_log2[slot]) - level_[slot] <= 8.8F * doubling;
    }
    return !fits;
  }

  // `ratios` brings what has been summed to the new level.
  TW_INLINE void raise_level(const PerRow& tops, const PerRow& to_log2, PerRow& ratios) {
#pragma unroll
    for (int slot = 0; slot < slots; ++slot) {
      const float top = in_units(Scores::across_row(tops[slot], maximum), to_log2[slot]);
      ratios[slot] = move_level(slot, maximum(level_[slot], top - 6 * doubling));
    }
  }

  // Where the weights of `keys` keys are small on average, lets the next tiles find a level of
  // their own, up to 2^40 below what has been summed. The many small weights behind one large one
  // would else all round to 0.
  TW_INLINE void lower_level(int keys, PerRow& ratios) {
#pragma unroll
    for (int slot = 0; slot < slots; ++slot) {
      const float sum = this->weight(slot);
      const bool is_low = sum > 0 && sum < keys;
      ratios[slot] =
          move_level(slot, level_[slot] + (is_low ? (log2_fast(sum) - 40) * doubling : 0));
    }
  }

  // An 8-bit fragment wants four neighbours in a lane, where it has two pairs. V's keys were put in
  // the order that makes up for it.
  template <bool may_estimate>
  TW_INLINE void weigh(const Scores& scores, const PerRow& to_log2,
                       Vector<uint32_t, 4> (&fragments)[Scores::steps / 2]) const {
#pragma unroll
    for (int step = 0; step < Scores::steps; ++step) {
#pragma unroll
      for (int slot = 0; slot < slots; ++slot) {
        const float level = level_[slot] == -infinity() ? 0 : level_[slot];  // every weight is 0
        const auto four = [&](auto convert, auto pack) {
          const float* s = &scores.values[step][2 * slot];
          return pack(convert(s[0]), convert(s[1]), convert(s[4]), convert(s[5]));
        };
        const auto exact = [&](float score) {
          return weight_of<config>(score, level, to_log2[slot]);
        };
        const auto code = [&](float score) {
          return score * (8 * to_log2[slot]) + (code_of_one - 8 * level);
        };
        fragments[step / 2][step % 2 * 2 + slot] = may_estimate && step % 4 == 0
                                                       ? four(code, f32_to_bytes<false>)
                                                       : four(exact, f32_to_e4m3);
      }
    }
  }

  // Takes in the sums of a tile's weights, as they were rounded.
  TW_INLINE void count(const PerRow& weights) {
#pragma unroll
    for (int slot = 0; slot < slots; ++slot) {
      sum_[slot] += weights[slot] * (1.0F / Scores::lanes_per_row);
    }
  }

 private:
  // Read as an integer, an e4m3 number is 56 + 8 * its logarithm, less 0.45 on average. A weight
  // that is estimated so takes no exponential, and errs by 3.1% where rounding alone does by 2.7%.
  // The bound on the whole error allows that for a quarter of the weights.
  static constexpr float code_of_one = 55.55F;

  static constexpr float doubling = config.general ? ln_2 : 1;  // of a weight, in a level's units

  static TW_INLINE float in_units(float score, float to_log2) {
    return config.general ? score : score * to_log2;
  }

  TW_INLINE float move_level(int slot, float level) {
    const float ratio = level == level_[slot] ? 1 : weight_of<config>(level_[slot], level, 1);
    level_[slot] = level;
    sum_[slot] *= ratio;
    return ratio;
  }
};

}  // namespace tw::hopper
