// The linear layer's sizes and layouts.
#include <cmath>

#include "conformance/linear_suite.h"
#include "conformance/stretched.h"

namespace tw::test {
namespace {

// With an exact x, the tolerance is less than one level of most types.
TEST_P(LinearTypes, EveryWeightIsInItsPlace) {
  expect_right_for_any_m({.n = 77, .k = 512, .x_is_exact = true});
}

TEST_P(LinearTypes, ErrorIsNoLargerThanThatOfGgmlsBlocks) {
  // The peak of 32 normal numbers is 2.4 deviations, that of 256 is 3.1, and a step is 1/127 of it.
  const double peak = type().block_size == 256 ? 3.1 : 2.4;
  const double limit = is_quantized() ? 1.15 * peak / 127 / std::sqrt(12) : 0x1p-8;
  for (const int64_t m : few_and_many) {
    EXPECT_LT(expect_right({.m = m, .n = 200, .k = 256}).relative_error, limit);
  }
}

TEST_P(LinearTypes, OneBlockAndOneRowOfWeights) {
  expect_right({.m = 1, .n = 1, .k = 1});
  expect_right_for_any_m({.n = 35, .k = 1});
  expect_right_for_any_m({.n = 1, .k = 256});
}

TEST_P(LinearTypes, OddNumbersOfBlocks) {
  for (const int64_t k : {67, 576, 1152}) {
    expect_right({.m = 1, .n = 53, .k = k, .x_is_exact = true});
    expect_right({.m = 65, .n = 21, .k = k});
  }
}

TEST_P(LinearTypes, EachNumberOfRowsUpToEight) {
  for (int64_t m = 1; m <= 8; ++m) {
    expect_right({.m = m, .n = 19, .k = 256});
  }
}

TEST_P(LinearSteps, RowsAroundTileEdges) {
  for (const int64_t m : {9, 16, 17, 33, 64, 65, 130, 300}) {
    expect_right({.m = m, .n = 141, .k = 320});
  }
}

TEST_P(LinearSteps, NoRows) {
  expect_right({.m = 0, .n = 5});
  EXPECT_STREQ(tw_last_kernel(), "none");
  expect_right({.m = 0, .n = 192, .rope = RopeCase{}});
}

TEST_P(LinearSteps, EnoughWorkForEveryProcessor) {
  const int64_t n = GetParam().is_gpu() ? 4999 : 999;
  expect_right({.m = 1, .n = n, .k = 1024});
  expect_right({.m = 130, .n = n, .k = 512});
}

TEST_P(LinearSteps, VeryLongRows) {
  expect_right({.m = 2, .n = 5, .k = 147456, .norm = TW_NORM_RMS});
  expect_right({.m = 17, .n = 3, .k = 14336});
}

TEST_P(LinearSteps, EachFloatType) {
  for (size_t first = 0; first < float_types.size(); ++first) {
    expect_right_for_any_m({.n = 45,
                            .x_dtype = float_types[first],
                            .out_dtype = float_types[(first + 1) % 3],
                            .residual_dtype = float_types[(first + 2) % 3],
                            .residual = Residual::apart});
    expect_right_for_any_m(
        {.n = 48, .x_dtype = float_types[first], .out_dtype = float_types[first]});
  }
}

TEST_P(LinearSteps, AnyStridesAndAlignment) {
  const std::vector<Layout> layouts = {unaligned,
                                       {.transposed = true},
                                       {.step = 3, .offset = 1},
                                       {.reversed = tune::rows | tune::columns}};
  for (const Layout& layout : layouts) {
    for (const DType dtype : {DType::f32, DType::bf16}) {
      expect_right_for_any_m({.n = 37,
                              .x_dtype = dtype,
                              .out_dtype = dtype,
                              .residual_dtype = dtype,
                              .x = layout,
                              .out = layout,
                              .residual_layout = layout,
                              .vectors = unaligned,
                              .norm = dtype == DType::f32 ? TW_NORM_LAYER : TW_NORM_NONE,
                              .norm_weight = dtype == DType::f32,
                              .norm_bias = dtype == DType::f32,
                              .bias = true,
                              .residual = Residual::apart});
    }
  }
}

TEST_P(LinearSteps, InputsWithAStrideOfZero) {
  expect_right_for_any_m({.n = 37,
                          .x = {.repeated = tune::rows},
                          .residual_layout = {.repeated = tune::columns},
                          .residual = Residual::apart});
}

TEST_P(LinearSteps, HugeOffsets) {
  for (const int64_t m : few_and_many) {
    LinearTrial trial =
        make_trial({.m = m, .n = 40, .x_dtype = DType::f16, .out_dtype = DType::f16});
    LinearCall call = trial.call();
    const Stretched x(call.views[Role::x]);
    const Stretched out(call.views[Role::out]);
    call.views[Role::x] = x.view();
    call.views[Role::out] = out.view();
    run(call);
    out.copy_back();
    expect_right_result(trial);
  }
}

TEST_P(LinearTypes, RowsMayLieAnywhereAndAreNotKept) {
  LinearTrial trial = make_trial({.m = 3, .n = 21});
  const size_t row_bytes = trial.weights.row(0).size();
  std::vector<char> scattered(21 * (row_bytes + 1));
  std::vector<const void*> rows;
  for (int64_t row = 0; row < 21; ++row) {
    char* place = &scattered[(20 - row) * (row_bytes + 1) + 1];
    std::ranges::copy(trial.weights.row(row), place);
    rows.push_back(place);
  }
  const tw_context on_target = context();
  const tw_pack_weights_args args = {sizeof(args), type().name, 21, 256, nullptr, rows.data()};
  tw_weights* packed = nullptr;
  ASSERT_EQ(tw_pack_weights(&on_target, &args, &packed), TW_OK) << tw_last_error();
  const tune::Weights owner(packed);
  std::ranges::fill(scattered, -1);
  LinearCall call = trial.call();
  call.args.weights = packed;
  run(call);
  expect_right_result(trial);
}

}  // namespace
}  // namespace tw::test
