// Corrects the weights of queries whose lse is coarse, under a float mask.
//
// The pass for d_q runs first and sees whole rows. It adds up their weights, corrects its result at
// the end, and leaves each coarse row's factor for the passes over the keys.
#pragma once

#include "portable/attention/band.h"
#include "portable/attention/operands.h"

namespace tw {

template <AttentionConfig config, class Scores>
class CoarseRows {
 public:
  // statistics(slot, offset) gives those of each place's query.
  template <class Statistics>
  TW_INLINE void take(const Task<config>& task, const Visit& visit, Scores& weights,
                      Statistics statistics) {
    if constexpr (config.adds_mask() && config.rows_are_keys()) {
      bool has_any = false;
      weights.for_each([&](float, int slot, int offset) {
        has_any |= is_coarse(statistics(slot, offset).level);
      });
      if (has_any) {
        const float* factors = correction(task, visit.head, visit.column + Scores::first_column());
        weights.for_each([&](float& weight, int slot, int offset) {
          if (is_coarse(statistics(slot, offset).level)) {
            weight *= factors[offset];
          }
        });
      }
    } else if constexpr (config.adds_mask()) {
      weights.for_each([&](float weight, int slot, int) { sums_[slot] += weight; });
    }
  }

  // Takes the band of d_q that begins at `row` of the sequence.
  template <class Outputs>
  TW_INLINE void finish(const Task<config>& task, int row, Outputs& d_q) const {
    if constexpr (config.adds_mask() && !config.rows_are_keys()) {
      float factors[Scores::slots];
#pragma unroll
      for (int slot = 0; slot < Scores::slots; ++slot) {
        const int query = row + Scores::row(slot);
        const float lse = statistics_of(task, task.head, query).level;
        const float sum = Scores::across_row(sums_[slot], plus);
        factors[slot] = is_coarse(lse) ? exp2_fast(-lost_log2(lse, sum)) : 1;
        if (is_coarse(lse) && lane_index() % Scores::lanes_per_row == 0) {
          *correction(task, task.head, query) = factors[slot];
        }
      }
      d_q.scale_rows(factors);
    }
  }

 private:
  static TW_INLINE float* correction(const Task<config>& task, int head, int query) {
    return task.arguments.gradients.corrections +
           statistics_index(task.problem(), task.batch, head, task.sequence.first_query + query);
  }

  float sums_[Scores::slots] = {};
};

}  // namespace tw
