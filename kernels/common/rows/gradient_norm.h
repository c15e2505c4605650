// The norm of many tensors: see tw_gradient_norm_args. Each of their rows leaves its total in
// scratch memory, and those totals are the one row of a last problem.
#pragma once

#include "common/rows/run.h"

namespace tw::rows {

struct SquareSum {
  enum Slot { x, total };
  static constexpr int kept = 1;

  template <class Row>
  static TW_INLINE void run(Row& row, const RowSettings& /*settings*/) {
    const auto square = [&](Columns at) TW_STEP {
      const auto value = row.load(x, at);
      return value * value;
    };
    row.set(total, row.sum(square));
  }
};

struct Clip {
  enum Slot { totals, norm, scale };
  static constexpr int kept = 1;

  template <class Row>
  static TW_INLINE void run(Row& row, const RowSettings& settings) {
    const float root = root_fast(row.sum([&](Columns at) TW_STEP { return row.load(totals, at); }));
    row.set(norm, root);
    row.set(scale, smaller(settings.max_norm / (root + 1e-6F), 1.0F));  // NaN stays
  }
};

}  // namespace tw::rows
