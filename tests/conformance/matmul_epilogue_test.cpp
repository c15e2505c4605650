// Matmul's arithmetic: output types, alpha, beta, bias, activations, rounding and special values.
#include <cmath>
#include <limits>

#include "conformance/matmul_suite.h"

namespace tw::test {
namespace {

using reference::load;
using reference::store;

constexpr double infinity = std::numeric_limits<double>::infinity();

// With this, sums have a deviation of about 2: where activations bend, and in range for f16.
double unit_alpha(DType dtype, const MatmulCase& problem) {
  const double variance = dtype == DType::i8 ? 5461 : 1;
  return 2 / (variance * std::sqrt(static_cast<double>(problem.k)));
}

void scale(const Operand& operand, double factor) {
  const tw_tensor view = operand.on_host();
  for (int64_t ordinal = 0; ordinal < reference::element_count(view); ++ordinal) {
    const reference::Index index = reference::unravel(view, ordinal);
    store(view, index, load(view, index) * factor);
  }
}

TEST_P(MatmulConformance, OutputTypes) {
  for (const DType out_dtype : output_types()) {
    for (const Layout& layout : {aligned, unaligned}) {
      expect_right({.m = 150, .n = 139, .k = 96, .out_dtype = out_dtype, .out = layout});
    }
  }
}

TEST_P(MatmulConformance, Alpha) {
  for (MatmulCase problem : one_of_each_kind()) {
    problem.alpha = -0.37;
    expect_right(laid_out(problem, aligned));
  }
}

TEST_P(MatmulConformance, BetaAndC) {
  for (MatmulCase problem : one_of_each_kind()) {
    problem.beta = -1.3;
    for (const Layout& layout : {aligned, transposed(unaligned)}) {
      problem.c = Addend{.shape = {problem.m, problem.n}, .layout = layout};
      expect_right(laid_out(problem, aligned));
    }
  }
}

TEST_P(MatmulConformance, InPlace) {
  std::vector<MatmulCase> problems = one_of_each_kind();
  problems.push_back({.m = 70, .n = 80, .k = 5000});  // partial sums must not pass through out
  for (MatmulCase& problem : problems) {
    problem.alpha = 0.5;
    problem.beta = 1;
    problem.in_place = true;
    expect_right(laid_out(problem, aligned));
  }
}

TEST_P(MatmulConformance, CIsNotReadWhenBetaIsZero) {
  for (const bool in_place : {false, true}) {
    MatmulTrial trial =
        make_trial({.m = 130, .n = 144, .k = 64, .c = Addend{{130, 144}}, .in_place = in_place});
    trial.c.value().poison();
    trial.upload();
    expect_right(trial);
  }
}

TEST_P(MatmulConformance, BiasShapes) {
  for (MatmulCase problem : one_of_each_kind()) {
    const int64_t m = problem.m;
    const int64_t n = problem.n;
    for (const Addend& bias : {Addend{{n}}, Addend{{m, 1}}, Addend{{m, n}}, Addend{},
                               Addend{.shape = {n}, .layout = {.step = 2, .offset = 1}}}) {
      problem.bias = bias;
      expect_right(laid_out(problem, aligned));
    }
  }
}

TEST_P(MatmulConformance, AddendsOfEveryType) {
  for (const DType type : {DType::f32, DType::f16, DType::bf16, DType::i8, DType::i32}) {
    expect_right({.m = 70,
                  .n = 96,
                  .k = 48,
                  .beta = 0.25,
                  .c = Addend{{70, 96}, type},
                  .bias = Addend{{96}, type}});
  }
}

TEST_P(MatmulConformance, AddendsFollowATransposedOutputAndABatch) {
  expect_right({.m = 70,
                .n = 96,
                .k = 48,
                .out = transposed(aligned),
                .beta = 2,
                .c = Addend{{70, 96}},
                .bias = Addend{{96}}});
  expect_right({.m = 70,
                .n = 96,
                .k = 48,
                .a_batch = {2, 3},
                .beta = 2,
                .c = Addend{{3, 70, 96}},
                .bias = Addend{{2, 1, 1, 96}}});
}

TEST_P(MatmulConformance, Activations) {
  for (const tw_activation activation :
       {TW_ACTIVATION_RELU, TW_ACTIVATION_GELU, TW_ACTIVATION_GELU_TANH, TW_ACTIVATION_SILU}) {
    for (MatmulCase problem : one_of_each_kind()) {
      problem.out_dtype = float_output_type();
      problem.alpha = unit_alpha(dtype(), problem);
      problem.bias = Addend{{problem.n}};
      problem.activation = activation;
      expect_right(laid_out(problem, aligned));
    }
  }
}

TEST_P(MatmulConformance, ActivationsOfLargeSums) {
  for (const tw_activation activation :
       {TW_ACTIVATION_GELU, TW_ACTIVATION_GELU_TANH, TW_ACTIVATION_SILU}) {
    for (const double alpha : {20.0, 1e25}) {
      expect_right({.m = 32,
                    .n = 48,
                    .k = 16,
                    .out_dtype = float_output_type(),
                    .alpha = alpha,
                    .activation = activation});
    }
  }
}

// A kernel that splits K must apply the epilogue once, to the whole sum.
TEST_P(MatmulConformance, EpilogueAfterALongK) {
  expect_right({.m = 16,
                .n = 144,
                .k = 8192,
                .b = {.transposed = true},
                .alpha = 0.5,
                .beta = 2,
                .c = Addend{{16, 144}},
                .bias = Addend{{144}},
                .activation = TW_ACTIVATION_RELU,
                .values = Values::small_integers});
}

TEST_P(MatmulConformance, EpilogueWithNoProducts) {
  expect_right({.m = 33,
                .n = 47,
                .k = 0,
                .beta = 2,
                .c = Addend{{33, 47}},
                .bias = Addend{{47}},
                .activation = TW_ACTIVATION_RELU});
}

class MatmulFloats : public MatmulConformance {
 protected:
  // What first + second becomes in out's type.
  static double rounded_sum(double first, double second, DType out_dtype) {
    MatmulTrial trial = make_trial({.m = 16, .n = 16, .k = 16, .out_dtype = out_dtype});
    trial.a.fill(1);
    trial.b.fill(0);
    store(trial.b.on_host(), {0, 0}, first);
    store(trial.b.on_host(), {0, 1}, second);
    trial.upload();
    expect_right(trial);
    return load(trial.out.on_host(), {});
  }
};

INSTANTIATE_TEST_SUITE_P(, MatmulFloats,
                         testing::ValuesIn(all_targets({DType::f32, DType::f16, DType::bf16})),
                         testing::PrintToStringParamName());

TEST_P(MatmulFloats, RoundingCarriesAndTiesGoToEven) {
  for (const DType out_dtype : {DType::f16, DType::bf16}) {
    const double half_step = std::ldexp(1, -info(out_dtype).precision);
    EXPECT_EQ(rounded_sum(2, -0x1p-13, out_dtype), 2);
    EXPECT_EQ(rounded_sum(1, half_step, out_dtype), 1);
    EXPECT_EQ(rounded_sum(1, 3 * half_step, out_dtype), 1 + 4 * half_step);
  }
  EXPECT_EQ(rounded_sum(32768, 32768, DType::f16), infinity);
}

TEST_P(MatmulFloats, NanAndInfinityReachTheirRowAndColumnOnly) {
  for (MatmulCase problem : one_of_each_kind()) {
    for (const tw_activation activation : {TW_ACTIVATION_NONE, TW_ACTIVATION_RELU}) {
      problem.activation = activation;
      MatmulTrial trial = make_trial(laid_out(problem, aligned));
      store(trial.a.on_host(), {5, 1}, std::nan(""));
      store(trial.a.on_host(), {problem.k - 1, 3}, infinity);
      store(trial.b.on_host(), {1, 0}, -infinity);
      store(trial.b.on_host(), {2, problem.k - 1}, 0);
      trial.upload();
      expect_right(trial);
      EXPECT_TRUE(std::isnan(load(trial.out.on_host(), {0, 1})));
      EXPECT_TRUE(std::isnan(load(trial.out.on_host(), {2, 3})));  // infinity times 0
    }
  }
}

// The operands' exponents lie at the two ends of their type's range; for f16, among the subnormals.
TEST_P(MatmulFloats, ExtremeExponents) {
  const bool is_narrow = dtype() == DType::f16;
  MatmulTrial trial = make_trial({.m = 80, .n = 96, .k = 64});
  scale(trial.a, is_narrow ? 0x1p14 : 0x1p126);
  scale(trial.b, is_narrow ? 0x1p-16 : 0x1p-110);
  trial.upload();
  expect_right(trial);
}

// Errors of one sign add up here, where random signs would cancel them.
TEST_P(MatmulFloats, ProductsOfOneSign) {
  MatmulTrial trial = make_trial({.m = 40, .n = 48, .k = 3008, .out_dtype = DType::f32});
  trial.a.fill(0.7);
  trial.b.fill(1.3);
  trial.upload();
  expect_right(trial);
}

class MatmulIntegers : public MatmulConformance {
 protected:
  // The output when all of a is `a` and all of b is `b`.
  static double product_of(double a, double b, int64_t k, double alpha) {
    MatmulTrial trial = make_trial({.m = 3, .n = 16, .k = k, .b = transposed({}), .alpha = alpha});
    trial.a.fill(a);
    trial.b.fill(b);
    trial.upload();
    expect_right(trial);
    return load(trial.out.on_host(), {});
  }
};

INSTANTIATE_TEST_SUITE_P(, MatmulIntegers, testing::ValuesIn(all_targets({DType::i8})),
                         testing::PrintToStringParamName());

TEST_P(MatmulIntegers, ExtremeOperandsDoNotSaturate) {
  EXPECT_EQ(product_of(-128, -128, 64, 1), 128 * 128 * 64);
  EXPECT_EQ(product_of(127, -128, 64, 1), -127 * 128 * 64);
}

TEST_P(MatmulIntegers, SumsAreExactToTheLimitAndWrapBeyond) {
  EXPECT_EQ(product_of(127, 127, 131'071, 1), 127.0 * 127 * 131'071);
  EXPECT_EQ(product_of(127, 127, 131'071, -1), -127.0 * 127 * 131'071);
  EXPECT_EQ(product_of(-128, -128, 147'456, 1), 128.0 * 128 * 147'456 - 0x1p32);
}

TEST_P(MatmulIntegers, ScaledSumsRoundToEvenAndSaturate) {
  EXPECT_EQ(product_of(1, 5, 1, 0.5), 2);
  EXPECT_EQ(product_of(1, 7, 1, 0.5), 4);
  EXPECT_EQ(product_of(100, 100, 1, 1e6), std::numeric_limits<int32_t>::max());
  EXPECT_EQ(product_of(100, 100, 1, -1e6), std::numeric_limits<int32_t>::min());
}

}  // namespace
}  // namespace tw::test
