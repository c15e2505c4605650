// The steps of attention that lie between its products. Each port has them in its own vectors.
#pragma once

#include <cmath>
#include <limits>

#include "cpu/attention/strip.h"
#include "cpu/kernels.h"

namespace tw::cpu {

inline constexpr float infinity = std::numeric_limits<float>::infinity();

inline float* floats_at(Words words, int64_t row, int64_t column = 0) {
  return reinterpret_cast<float*>(words.from(row, column).data);
}

// Whether the scale waits until the exponential, which then saves a pass over the scores.
inline bool defers_scale(const Attention& problem) {
  return problem.scale > 0x1p-100F && problem.scale < 0x1p100F && problem.soft_cap == 0 &&
         problem.alibi_slopes.data == nullptr &&
         (problem.mask.data == nullptr || problem.mask.dtype == DType::boolean);
}

// What the scores in memory have yet to be multiplied by.
inline float deferred_scale(const Attention& problem) {
  return defers_scale(problem) ? problem.scale : 1;
}

// A strip's scores in one block.
struct Scores {
  const Attention& problem;
  const Strip& strip;
  const Runs& runs;
  Words words;
};

// The softmax of some rows over the keys so far. A weight is exp(score - peak).
struct RunningSoftmax {
  float* peaks = nullptr;  // the largest score in memory; -infinity before any is seen
  Words totals;            // of the weights, spread over a vector
  Words sums;              // of the weights times the values

  [[nodiscard]] RunningSoftmax from(int64_t row) const {
    return {peaks + row, totals.from(row, 0), sums.from(row, 0)};
  }
};

// A weight is exp(score - lse - lost).
struct QueryLevel {
  float lse;
  float lost;  // 0 unless the lse is coarse
};

// The operands of the backward pass's products, which take the place of their inputs.
struct ScoreGradients {
  ConstWords weights;        // after dropout, as a panel across the keys
  ConstWords d_score_panel;  // likewise
  ConstWords d_score_rows;
};

struct SoftmaxKernels {
  // Takes products of queries and keys into the softmax, and replaces them with rows of weights.
  // Leaves the sums ready for those weights times the values to be added.
  void (*weigh)(const Scores& scores, const RunningSoftmax& softmax);

  // Leaves each row's total in all its lanes, and divides the sums by it.
  void (*normalize)(const RunningSoftmax& softmax, int rows, int value_size);

  // Adds the dot product of each pair of packed rows to its delta.
  void (*add_deltas)(ConstWords out, ConstWords d_out, int rows, int64_t words, float* deltas);

  // From products of queries and keys, and of d_out and values. Both have room for one more row.
  ScoreGradients (*differentiate)(const Scores& scores, Words d_weights, const QueryLevel* levels,
                                  const float* deltas);
};

}  // namespace tw::cpu
