// Matmul's further types, and the ways in which operands are scaled and stored.
#include <cmath>

#include "conformance/counting_allocator.h"
#include "conformance/general_matmul_suite.h"

namespace tw::test {
namespace {

using enum DType;

TEST_P(GeneralConformance, PairsOfNarrowTypes) {
  const std::vector<std::pair<DType, DType>> pairs = {
      {e4m3, e4m3},           {e4m3, e5m2}, {e5m2, e4m3},      {e5m2, e5m2},
      {e4m3_fnuz, e5m2_fnuz}, {e4m3, f16},  {bf16, e5m2_fnuz}, {e2m3, e3m2},
      {e2m1, e4m3},           {f16, i8},    {e5m2, f32}};
  for (size_t index = 0; index < pairs.size(); ++index) {
    MatmulCase problem = one_of_each_kind()[index % 2];
    std::tie(problem.dtype, problem.b_dtype) = pairs[index];
    problem.a = index % 3 == 0 ? transposed(aligned) : unaligned;
    problem.b = transposed(aligned, index % 4 < 2);
    problem.out_dtype = f32;
    problem.packed = index % 5 == 1;
    expect_right(problem);
  }
}

TEST_P(GeneralConformance, SmallIntegersInFp8AreExact) {
  for (const MatmulCase& kind : one_of_each_kind()) {
    MatmulCase problem = in_fp8(kind);
    problem.values = Values::small_integers;
    problem.out_dtype = f32;
    expect_right(problem);
  }
}

TEST_P(GeneralConformance, NarrowOutputsSaturate) {
  for (const DType out : {e4m3, e5m2_fnuz, i8}) {
    expect_right(in_fp8({.m = 70, .n = 90, .k = 64, .out_dtype = out, .alpha = 30}));
  }
  expect_right({.m = 70, .n = 90, .k = 64, .dtype = i8, .out_dtype = i8, .alpha = 0.003});
}

TEST_P(GeneralConformance, ScalesOfRowsAndColumns) {
  for (const DType dtype : {e4m3, i8}) {
    for (const MatmulCase& kind : one_of_each_kind()) {
      MatmulCase problem = in_fp8(kind);
      problem.dtype = dtype;
      problem.n = round_up(problem.n, 8);
      problem.scale_a = Addend{{problem.m}};
      problem.scale_b = Addend{{1, problem.n}};
      problem.bias = Addend{{problem.n}};
      expect_right(problem);
    }
  }
}

TEST_P(GeneralConformance, ScalesOfTensorsAndBatches) {
  MatmulCase problem = in_fp8({.m = 40, .n = 72, .k = 96, .a_batch = {2, 3}});
  for (const Sizes& shape : {Sizes{}, Sizes{3, 1, 1}, Sizes{2, 3, 40, 1}, Sizes{40, 1}}) {
    problem.scale_a = Addend{shape};
    problem.scale_b = Addend{shape.size() == 2 ? Sizes{2, 1, 1, 72} : Sizes{}};
    expect_right(problem);
  }
  problem.scale_b.value().dtype = bf16;
  problem.precision = TW_MATMUL_FAST_FP8;
  expect_right(problem);
}

TEST_P(GeneralConformance, BlockScales) {
  // K of 1,152 is an odd number of blocks, and 1,100 ends inside one.
  for (const MatmulCase& sizes : {MatmulCase{.m = 203, .n = 280, .k = 1152},
                                  {.m = 5, .n = 331, .k = 1100},
                                  {.m = 70, .n = 300, .k = 100}}) {
    MatmulCase problem = block_scaled(sizes);
    expect_right(problem);
    problem.scale_a.value().layout = problem.scale_b.value().layout = transposed(unaligned);
    problem.out = transposed(aligned);
    expect_right(problem);
  }
}

TEST_P(GeneralConformance, BlocksOfOtherShapes) {
  MatmulCase problem = block_scaled({.m = 203, .n = 280, .k = 700});
  problem.scale_b = blocks_of(700, 280, 128, 1);
  expect_right(problem);
  problem.scale_a = Addend{{203}};
  problem.scale_b = blocks_of(700, 280, 256, 64);
  expect_right(problem);
  problem.scale_a = blocks_of(203, 700, 4, 64);
  expect_right(problem);
  problem = block_scaled({.m = 30, .n = 140, .k = 256, .a_batch = {3}});
  problem.scale_a.value().shape = {3, 30, 2};
  expect_right(problem);
  problem.scale_b.value().shape = {3, 2, 2};
  expect_right(problem);
}

TEST_P(GeneralConformance, BlockScalesWithALongKAndWithNone) {
  expect_right(block_scaled({.m = 3, .n = 8, .k = 0, .bias = Addend{{8}}}));
  expect_right(block_scaled({.m = 3, .n = 8, .k = 147456}));
}

TEST_P(GeneralConformance, ZeroAndTinyScalesGiveNoNan) {
  for (const double scale : {0.0, 1e-23}) {
    MatmulTrial trial = make_trial(block_scaled({.m = 203, .n = 280, .k = 1152}));
    trial[&Args::scale_a].fill(scale);
    trial[&Args::scale_b].fill(scale == 0 ? 1 : 1e20);
    trial.upload();
    expect_right(trial);
    // Now the products are far below bf16's least value.
    trial[&Args::scale_b].fill(scale);
    trial.upload();
    expect_right(trial);
  }
}

TEST_P(GeneralConformance, MxAndNvfp4) {
  for (const auto& [a, b, scale, block] : {std::tuple{e4m3, e2m1_x2, e8m0, 32},
                                           {e2m3, e3m2, e8m0, 32},
                                           {e2m1_x2, e2m1_x2, e4m3, 16}}) {
    expect_right({.m = 70,
                  .n = 90,
                  .k = 302,
                  .dtype = a,
                  .b_dtype = b,
                  .b = transposed({}, block == 32),
                  .scale_a = blocks_of(70, 302, 1, block, scale),
                  .scale_b = blocks_of(302, 90, block, 1, scale)});
  }
}

TEST_P(GeneralConformance, FourBitWeightsWithGroupScales) {
  for (const DType weights : {i4_x2, u4_x2}) {
    expect_right({.m = 7,
                  .n = 90,
                  .k = 320,
                  .dtype = f16,
                  .b_dtype = weights,
                  .packed = weights == i4_x2,
                  .scale_b = blocks_of(320, 90, 64, 1, f16),
                  .has_zeros = weights == u4_x2});
  }
}

TEST_P(GeneralConformance, TwoOfFourSparsity) {
  for (const DType dtype : {f16, i8, e4m3}) {
    expect_right({.m = 70, .n = 90, .k = 204, .dtype = dtype, .a_batch = {2}, .a_is_sparse = true});
  }
  expect_right({.m = 70, .n = 90, .k = 64, .dtype = f16, .b_is_sparse = true});
}

TEST_P(GeneralConformance, F64) {
  std::vector<MatmulCase> problems = one_of_each_kind();
  problems.push_back({.m = 9, .n = 7, .k = 40000});
  problems.push_back({.m = 9, .n = 7, .k = 0, .bias = Addend{{7}}});
  for (size_t index = 0; index < problems.size(); ++index) {
    MatmulCase& problem = problems[index];
    problem.dtype = f64;
    problem.a = transposed(aligned, index % 2 == 1);
    problem.b = index < 2 ? aligned : transposed(unaligned);
    problem.alpha = 1.0 / 3;
    problem.beta = 0.1;
    problem.in_place = true;
    expect_right(problem);
  }
}

TEST_P(GeneralConformance, Tf32) {
  for (const bool is_transposed : {false, true}) {
    expect_right({.m = 203,
                  .n = 280,
                  .k = 141,
                  .a = transposed(aligned, is_transposed),
                  .b = transposed(aligned, !is_transposed),
                  .precision = TW_MATMUL_TF32});
  }
}

// Large enough for Hopper to split its operands.
const MatmulCase large_f32 = {.m = 1000, .n = 1000, .k = 530, .beta = 0.5, .in_place = true};

TEST_P(GeneralConformance, F32KeepsInfinitiesNanAndExtremes) {
  MatmulTrial trial = make_trial(
      GetParam().family == "hopper" ? large_f32 : MatmulCase{.m = 30, .n = 40, .k = 300});
  for (const double special :
       {1.0, double{INFINITY}, double{NAN}, 3.4e38, 1.7e13, 1.2345678e-37, 1.234e-41}) {
    // The row's only number meets a column of b's that keeps its product finite.
    trial.a.fill(Values::normal, 1);
    for (int64_t k = 0; k < trial.problem.k; ++k) {
      reference::store(trial.a.on_host(), {k, trial.problem.m - 1}, k == 3 ? special : 0);
    }
    trial.b.fill(Values::normal, 2);
    for (int64_t column = 0; column < trial.problem.n; ++column) {
      reference::store(trial.b.on_host(), {column, 3}, special < 1e-30 ? 1e13 : 0.75);
      if (trial.c) {
        reference::store(trial.c->on_host(), {column, trial.problem.m - 1}, 0);
      }
    }
    trial.upload();
    expect_right(trial);
    EXPECT_TRUE(std::string(tw_last_kernel()).starts_with(GetParam().family));
  }
}

TEST_P(GeneralConformance, AFailingAllocatorLeavesTheOutput) {
  MatmulCase fp8 = block_scaled({.m = 70, .n = 300, .k = 300});
  fp8.b = unaligned;
  for (const MatmulCase& problem : {fp8, GetParam().family == "hopper" ? large_f32 : fp8}) {
    MatmulTrial trial = make_trial(problem);
    const MatmulCall call = trial.call();
    const Args args = call.args();
    expect_allocator_may_fail(
        GetParam(),
        {.reset = [&] { trial.upload(); },
         .call = [&](const tw_context& context) { return tw_matmul(&context, &args); },
         .expect_right_result = [&] { expect_right_result(trial); },
         .expect_outputs_untouched =
             [&] { EXPECT_TRUE(trial.out.device_holds(trial.c ? *trial.c : trial.out)); }});
  }
}

}  // namespace

INSTANTIATE_TEST_SUITE_P(, GeneralConformance, testing::ValuesIn(all_targets({DType::f32})),
                         testing::PrintToStringParamName());

}  // namespace tw::test
