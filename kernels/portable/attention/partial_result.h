// A query's result on some of its keys, before the division by the sum of their weights.
#pragma once

#include "portable/attention/scores.h"

namespace tw {

// A score of `level` has a weight of 1, and `weight` is the sum of all.
TW_INLINE float lse_of(float level, float weight) {
  return level + log2_fast(weight) * ln_2;
}

// A part of split keys keeps both numbers, since in one f32 a huge level would swamp the weight.
template <class Out, AttentionConfig config>
TW_INLINE void store_lse(const Task<config>& task, float* to, float level, float weight) {
  if (same_type<Out, float> && task.is_split()) {
    to[0] = level;
    to[1] = weight;
  } else {
    *to = lse_of(level, weight);
  }
}

// One thread's `columns` of it.
template <int columns>
struct PartialResult {
  float level = -infinity();
  float weight = 0;
  float values[columns] = {};

  // Takes in the results on other keys.
  template <int count>
  TW_INLINE void add(const PartialResult (&parts)[count]) {
    float top = level;
#pragma unroll
    for (const PartialResult& part : parts) {
      top = maximum(top, part.level);
    }
    PartialResult sum = {top};
    sum.include(*this);
#pragma unroll
    for (const PartialResult& part : parts) {
      sum.include(part);
    }
    *this = sum;
  }

  // What turns the values into outputs.
  TW_INLINE float factor() const {
    return weight == 0 ? 0 : reciprocal_fast(weight);
  }

 private:
  // A part that saw nothing may hold anything.
  TW_INLINE void include(const PartialResult& part) {
    const bool is_empty = part.weight == 0;
    const float ratio = exp2_fast((part.level - level) * log2_e);
    weight = is_empty ? weight : weight + ratio * part.weight;
#pragma unroll
    for (int index = 0; index < columns; ++index) {
      values[index] = is_empty ? values[index] : values[index] + ratio * part.values[index];
    }
  }
};

}  // namespace tw
