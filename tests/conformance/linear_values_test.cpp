// Values that a linear layer's scaling and rounding could get wrong.
#include <cmath>

#include "conformance/linear_suite.h"

namespace tw::test {
namespace {

TEST_P(LinearTypes, RowsAndBlocksOfZeros) {
  for (const int64_t m : few_and_many) {
    LinearTrial trial = make_trial({.m = m, .n = 9, .k = 512});
    change_elements(trial.operands[Role::x], [](int64_t row, int64_t column, double value) {
      return row % 3 == 0 || (row % 3 == 1 && column < 256) ? 0 : value;
    });
    std::ranges::fill(trial.weights.row(2), 0);
    std::ranges::fill(trial.weights.row(5).last(type().bytes_of(256)), 0);
    trial.pack(context());
    expect_right(trial);
  }
}

TEST_P(LinearSteps, ANormOfZeros) {
  for (const tw_norm norm : {TW_NORM_RMS, TW_NORM_LAYER}) {
    for (const int64_t m : few_and_many) {
      LinearTrial trial = make_trial({.m = m, .n = 9, .norm = norm, .norm_weight = true});
      change_elements(trial.operands[Role::x],
                      [](int64_t row, int64_t, double value) { return row == 1 ? 0 : value; });
      expect_right(trial);
    }
  }
}

// Bits of x may be lost, but none of its range.
TEST_P(LinearTypes, RowsOfXFarOutsideTheRangeOfF16) {
  for (const int64_t m : few_and_many) {
    LinearTrial trial = make_trial({.m = m, .n = 9});
    change_elements(trial.operands[Role::x], [](int64_t row, int64_t, double value) {
      return value * std::array{1e-23, 1e30, 1e5, 1e-7, 1.0}[row % 5];
    });
    expect_right(trial);
  }
}

TEST_P(LinearSteps, ANormOfLargeAndSmallRows) {
  for (const int64_t m : few_and_many) {
    LinearTrial trial = make_trial({.m = m, .n = 9, .norm = TW_NORM_RMS, .norm_weight = true});
    change_elements(trial.operands[Role::x], [](int64_t row, int64_t, double value) {
      return value * std::array{1e-23, 1e15, 1e5}[row % 3];
    });
    expect_right(trial);
  }
}

// Its block loses digits, but the others must not. Weights of zero keep the loss out of the sum.
TEST_P(LinearTypes, AnOutlierChannelSpoilsOnlyItsBlock) {
  for (const int64_t m : few_and_many) {
    LinearTrial trial = make_trial({.m = m, .n = 10, .k = 512});
    change_elements(trial.operands[Role::x], [](int64_t, int64_t column, double value) {
      return column == 7 ? 3000 * value : value;
    });
    for (int64_t row = 0; row < 5; ++row) {
      std::ranges::fill(trial.weights.row(row).first(type().bytes_of(256)), 0);
    }
    trial.pack(context());
    expect_right(trial);
  }
}

TEST_P(LinearSteps, NanStaysInItsRow) {
  for (const tw_norm norm : {TW_NORM_NONE, TW_NORM_RMS}) {
    for (const int64_t m : few_and_many) {
      LinearTrial trial = make_trial({.m = m, .n = 9, .norm = norm});
      reference::store(trial.operands[Role::x].on_host(), {100, 1}, NAN);
      expect_right(trial);
    }
  }
}

TEST_P(LinearTypes, SmallAndLargeSteps) {
  // At the first scale the steps of every type, and the weights of f16, are subnormal.
  for (const double scale : {2e-4, 2e3}) {
    expect_right_for_any_m({.n = 19, .weight_scale = scale, .x_is_exact = true});
  }
}

TEST_P(LinearTypes, StepsOfVeryDifferentSizes) {
  if (std::string_view(type().name) != "mxfp4") {
    expect_right_for_any_m({.n = 35, .k = 64, .weight_octaves = 7});
    return;
  }
  // Its exponents reach far past those of f16.
  for (const double scale : {0x1p-70, 1.0, 0x1p70}) {
    expect_right_for_any_m({.n = 35, .k = 64, .weight_scale = scale, .weight_octaves = 30});
  }
}

}  // namespace
}  // namespace tw::test
