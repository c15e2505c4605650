// Softmax, forward and backward: see tw_softmax_args.
#pragma once

#include "common/rows/run.h"

namespace tw::rows {

struct Softmax {
  enum Slot { x, out };
  static constexpr int kept = 1;

  template <class Row>
  static TW_INLINE void run(Row& row, const RowSettings& /*settings*/) {
    const float peak = row.largest([&](Columns at) TW_STEP { return row.load(x, at); });
    const auto power = [&](Columns at)
                           TW_STEP { return exp2_fast((row.load(x, at) - peak) * log2_e); };
    const float factor =
        1 / row.sum([&](Columns at) TW_STEP { return row.remember(at, power(at)); });
    row.each([&](Columns at) TW_STEP { row.store(out, at, row.recall(at, power) * factor); });
  }
};

struct SoftmaxBackward {
  enum Slot { out, d_out, d_x };
  static constexpr int kept = 2;

  template <class Row>
  static TW_INLINE void run(Row& row, const RowSettings& /*settings*/) {
    const float mean =
        row.sum([&](Columns at) TW_STEP { return row.load(out, at) * row.load(d_out, at); });
    row.each([&](Columns at)
                 TW_STEP { row.store(d_x, at, row.load(out, at) * (row.load(d_out, at) - mean)); });
  }
};

}  // namespace tw::rows
