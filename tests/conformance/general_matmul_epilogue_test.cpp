// The rare steps of matmul's epilogue.
#include <cmath>

#include "conformance/general_matmul_suite.h"

namespace tw::test {
namespace {

using enum DType;

MatmulCase with_every_step(MatmulCase problem) {
  problem.alpha = 1 / std::sqrt(static_cast<double>(problem.k));
  problem.beta = 0.5;
  problem.c = Addend{{problem.m, problem.n}, e5m2};
  problem.bias = Addend{{problem.m, 1}, f16};
  problem.activation = TW_ACTIVATION_LEAKY_RELU;
  problem.activation_arguments = {0.25, 1};
  problem.scale_a = Addend{{problem.m}};
  problem.scale_b = Addend{};
  problem.scale = Addend{{problem.n}, bf16};
  problem.scales_c_and_out = true;
  problem.pre_activation = Addend{.dtype = bf16, .layout = transposed(unaligned)};
  problem.has_amax = true;
  return problem;
}

TEST_P(GeneralConformance, EveryActivationAndItsGradient) {
  for (int activation = TW_ACTIVATION_NONE; activation <= TW_ACTIVATION_SWISH; ++activation) {
    for (const bool is_gradient : {false, true}) {
      expect_right({.m = 37,
                    .n = 45,
                    .k = 16,
                    .dtype = f16,
                    .out_dtype = f32,
                    .alpha = 0.3,
                    .activation = static_cast<tw_activation>(activation),
                    .activation_arguments = {activation == TW_ACTIVATION_CLAMP ? -0.7 : 0.3, 1.5},
                    .pre_activation = Addend{},
                    .is_gradient = is_gradient,
                    .values = Values::small_integers});
    }
  }
}

TEST_P(GeneralConformance, SmoothActivationsOfIntegers) {
  for (const tw_activation activation : {TW_ACTIVATION_GELU, TW_ACTIVATION_TANH}) {
    expect_right({.m = 37,
                  .n = 45,
                  .k = 16,
                  .dtype = i8,
                  .alpha = 0.3,
                  .activation = activation,
                  .activation_arguments = {0.3, 100},
                  .values = Values::small_integers});
  }
}

TEST_P(GeneralConformance, EveryStepAtOnce) {
  for (const MatmulCase& sizes : {MatmulCase{.m = 133, .n = 70, .k = 40},
                                  {.m = 3, .n = 200, .k = 130},
                                  {.m = 4, .n = 5, .k = 30000},
                                  {.m = 9, .n = 11, .k = 20, .a_batch = {3}, .b_batch = {2, 1}}}) {
    MatmulCase problem = with_every_step(in_fp8(sizes));
    problem.out_dtype = e4m3;
    expect_right(problem);
  }
  MatmulCase problem = with_every_step({.m = 50, .n = 30, .k = 40, .dtype = bf16, .packed = true});
  problem.out = transposed(aligned);
  expect_right(problem);
}

TEST_P(GeneralConformance, IntegerOutputsTakeRareStepsInF64) {
  expect_right({.m = 20,
                .n = 30,
                .k = 3000,
                .dtype = i8,
                .alpha = 1001,
                .activation = TW_ACTIVATION_ABS,
                .scale = Addend{{30}}});
}

TEST_P(GeneralConformance, AmaxOfNothingIsZeroAndOfNanIsNan) {
  expect_right({.m = 0, .n = 5, .k = 16, .dtype = f16, .out_dtype = f32, .has_amax = true});
  MatmulTrial trial =
      make_trial({.m = 37, .n = 45, .k = 16, .dtype = f16, .out_dtype = f32, .has_amax = true});
  reference::store(trial.a.on_host(), {3, 20}, NAN);
  trial.upload();
  trial[&Args::amax].fill(5.0);
  trial[&Args::amax].upload();
  run(trial.call());
  trial[&Args::amax].download();
  EXPECT_TRUE(std::isnan(reference::load(trial[&Args::amax].on_host(), {})));
}

TEST_P(GeneralConformance, BiasGradients) {
  for (const auto source : {TW_COLUMNS_OF_OUT, TW_ROWS_OF_OUT, TW_ROWS_OF_A, TW_COLUMNS_OF_B}) {
    for (const int64_t m : {37, 0}) {
      expect_right({.m = m,
                    .n = 45,
                    .k = 16,
                    .dtype = f16,
                    .a_batch = {2},
                    .activation = TW_ACTIVATION_RELU,
                    .pre_activation = Addend{},
                    .is_gradient = true,
                    .bias_gradient = source});
    }
  }
}

// With K = 0 the output is the bias: here 0.3 of the way from one value of the type to the next.
TEST_P(GeneralConformance, StochasticRoundingHasNoBias) {
  for (const auto& [dtype, below, gap] : {std::tuple{e4m3, 1.0, 0x1p-3},
                                          {e4m3, 0.0, -0x1p-9},
                                          {e4m3, 0x1p-8, 0x1p-9},
                                          {bf16, -3.0, -0x1p-6},
                                          {i8, 7.0, 1.0}}) {
    MatmulTrial trial = make_trial({.m = 100,
                                    .n = 100,
                                    .k = 0,
                                    .dtype = f16,
                                    .out_dtype = dtype,
                                    .bias = Addend{.dtype = f32},
                                    .rounds_stochastically = true});
    trial.bias.value().fill(below + 0.3 * gap);
    trial.upload();
    expect_right(trial);
    double steps = 0;
    for (int64_t index = 0; index < 10000; ++index) {
      steps += (reference::load(trial.out.on_host(), {index % 100, index / 100}) - below) / gap;
    }
    EXPECT_NEAR(steps, 3000, 4 * std::sqrt(10000 * 0.3 * 0.7)) << info(dtype).name;

    run(trial.call());
    EXPECT_TRUE(trial.out.matches_device());
    trial[&Args::rounding_seed].fill(12345.0);
    trial[&Args::rounding_seed].upload();
    run(trial.call());
    EXPECT_FALSE(trial.out.matches_device());
  }
  expect_right(
      in_fp8({.m = 133, .n = 70, .k = 40, .out_dtype = e4m3, .rounds_stochastically = true}));
}

}  // namespace
}  // namespace tw::test
