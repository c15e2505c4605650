// Cross-entropy, forward and backward: see tw_cross_entropy_args.
#pragma once

#include "common/rows/run.h"

namespace tw::rows {

// Rows may differ in how many reductions they make, so a GPU gives each at least a warp.
struct CrossEntropy {
  enum Slot { logits, targets, losses, lse };
  static constexpr int kept = 1;

  // The row's class, or -1 if it does not count.
  template <class Row>
  static TW_INLINE int class_of(Row& row, const RowSettings& settings) {
    const int64_t target = row.integer(targets);
    const bool is_class = target >= 0 && target < row.columns();
    if (!is_class && target != settings.ignore_index) {
      row.raise(Fault::targets, targets);
    }
    return is_class && target != settings.ignore_index ? static_cast<int>(target) : -1;
  }

  template <class Row>
  static TW_INLINE void run(Row& row, const RowSettings& settings) {
    const int target = class_of(row, settings);
    if (target < 0) {
      row.set(losses, 0);
      return row.set(lse, 0);
    }
    // Any shift that keeps the sum finite will do. The target's logit nearly always does, and
    // spares a pass over a row that is too long for any cache but the last.
    const float chosen = row.number(logits, target);
    float shift = chosen;
    const auto power = [&](Columns at)
                           TW_STEP { return exp2_fast((row.load(logits, at) - shift) * log2_e); };
    float sum = row.sum(power);
    if (!(sum < 0x1p40F)) {
      shift = row.largest([&](Columns at) TW_STEP { return row.load(logits, at); });
      sum = row.sum(power);
    }
    const float logarithm = log2_fast(sum) * 0.693147181F;
    row.set(losses, (shift - chosen) + logarithm);
    row.set(lse, shift + logarithm);
  }
};

// Without d_losses, each counts as 2 to the power of the variant.
struct CrossEntropyBackward {
  enum Slot { logits, targets, lse, d_losses, d_logits };
  static constexpr int kept = 1;

  template <class Row>
  static TW_INLINE void run(Row& row, const RowSettings& settings) {
    using Real = typename Row::Real;
    const int target = CrossEntropy::class_of(row, settings);
    const float shift = row.number(lse);
    const float factor = row.has(d_losses) ? row.number(d_losses) : 1 << row.variant();
    row.each([&](Columns at) TW_STEP {
      Real error = exp2_fast((row.load(logits, at) - shift) * log2_e);
      if (target >= at.first && target < at.first + at.count) {
        const Real distance = Row::column_numbers() - (target - at.first);
        error = choose(distance * distance < 1, error - 1, error);
      }
      row.store(d_logits, at, target < 0 ? Real{0} : error * factor);
    });
  }
};

}  // namespace tw::rows
