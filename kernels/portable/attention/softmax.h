// The softmax of a band's rows, over tiles of keys that arrive one by one.
#pragma once

#include "portable/attention/partial_result.h"

namespace tw {

template <AttentionConfig config, class Step>
class OnlineSoftmax {
 public:
  using Scores = Band<Step, config.columns>;
  static constexpr int slots = Scores::slots;
  using PerRow = float[slots];

  TW_INLINE OnlineSoftmax() {
#pragma unroll
    for (int slot = 0; slot < slots; ++slot) {
      level_[slot] = -infinity();
    }
  }

  // The largest of this lane's scores in each row.
  static TW_INLINE void find_tops(Scores& scores, PerRow& tops) {
    float chains[slots][2];  // two for each row, to halve their latency
#pragma unroll
    for (auto& chain : chains) {
      chain[0] = chain[1] = -infinity();
    }
    scores.for_each([&](float score, int slot, int offset) {
      float& top = chains[slot][offset % 2];
      top = maximum(top, score);
    });
#pragma unroll
    for (int slot = 0; slot < slots; ++slot) {
      tops[slot] = maximum(chains[slot][0], chains[slot][1]);
    }
  }

  // Turns scores into weights relative to each row's largest score so far. `ratios` then brings
  // what has been summed from earlier tiles to the same level.
  TW_INLINE void add(Scores& scores, const PerRow& tops, const PerRow& to_log2, PerRow& ratios) {
    PerRow levels;
    PerRow factors;
#pragma unroll
    for (int slot = 0; slot < slots; ++slot) {
      const float top = Scores::across_row(tops[slot], maximum);
      factors[slot] = is_huge(top * to_log2[slot]) ? power_of_two(to_log2[slot]) : to_log2[slot];
      const float level = maximum(level_[slot], config.general ? top : top * factors[slot]);
      levels[slot] = level == -infinity() ? 0 : level;  // nothing seen yet: every weight is 0
      ratios[slot] = weight_of<config>(level_[slot], levels[slot], 1);
      level_[slot] = level;
      sum_[slot] *= ratios[slot];
    }
    scores.for_each([&](float& score, int slot, int) {
      score = weight_of<config>(score, levels[slot], factors[slot]);
      sum_[slot] += score;
    });
  }

  // The sum of a row's weights.
  TW_INLINE float weight(int slot) const {
    return Scores::across_row(sum_[slot], plus);
  }

  // The score that has a weight of 1, in natural units.
  TW_INLINE float natural_level(int slot, float to_log2) const {
    const float unit = is_huge(level_[slot]) ? to_log2 / power_of_two(to_log2) : 1;
    return level_[slot] * (config.general ? 1 : ln_2 * unit);
  }

  // Divides the band that begins at `row` of the sequence by its weights' sums, times `factor`, and
  // stores it and its lse, plus `lse_offsets`.
  template <class Out, class Outputs>
  TW_INLINE void finish(Outputs& outputs, const Task<config>& task, int row, float factor = 1,
                        const PerRow& lse_offsets = {}) const {
    const Attention& problem = task.problem();
    PerRow factors;
#pragma unroll
    for (int slot = 0; slot < slots; ++slot) {
      const float sum = weight(slot);
      factors[slot] =
          sum == 0 ? 0
                   : factor * reciprocal_fast(config.general ? sum * (1 - problem.dropout) : sum);
      float* lse = problem.lse.data == nullptr
                       ? nullptr
                       : task.template result<float>(problem.lse, row + Scores::row(slot));
      if (lse != nullptr && lane_index() % Scores::lanes_per_row == 0) {
        store_lse<Out>(task, lse, natural_level(slot, problem.scale * log2_e) + lse_offsets[slot],
                       sum);
      }
    }
    outputs.scale_rows(factors);
    outputs.template store<Out>(
        [&](int slot) { return task.template result<Out>(problem.out, row + Scores::row(slot)); },
        problem.out.column_stride, problem.value_size, task.arguments.work.in_chunks);
  }

 protected:
  PerRow level_;
  PerRow sum_ = {};  // of this lane's weights only

 private:
  // A level is a rounded product, so the top weight is 2 to the power of its rounding error. Where
  // that could overflow, the factor becomes a power of two and the product exact. The scores' own
  // errors are by then larger than any gap that matters, so the weights lose nothing.
  static TW_INLINE bool is_huge(float level) {
    return !config.general && !config.eight_bit && (level > 0x1p22F || level < -0x1p22F);
  }
  static TW_INLINE float power_of_two(float factor) {
    return bit_cast<float>((bit_cast<uint32_t>(factor) + 0x007fffffU) & 0x7f800000U);
  }
};

}  // namespace tw
