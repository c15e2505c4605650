// Matmul over sizes, layouts and batches.
#include <utility>

#include "conformance/matmul_suite.h"
#include "tune/random.h"

namespace tw::test {
namespace {

using tune::batches;
using tune::columns;
using tune::rows;
using tune::Sizes;

TEST_P(MatmulConformance, WholeTiles) {
  expect_right({.m = 256, .n = 256, .k = 256});
  expect_right({.m = 256, .n = 512, .k = 128, .b = {.transposed = true}});
}

TEST_P(MatmulConformance, SizesOfZeroOneAnd111) {
  for (const int64_t m : {0, 1, 111}) {
    for (const int64_t n : {0, 1, 111}) {
      for (const int64_t k : {0, 1, 111}) {
        expect_right({.m = m, .n = n, .k = k});
      }
    }
  }
}

TEST_P(MatmulConformance, SizesAroundTileEdges) {
  for (const int64_t edge : {4, 8, 16, 32, 48, 64, 128, 256}) {
    expect_right(laid_out({.m = edge - 1, .n = edge + 1, .k = edge}, aligned));
    expect_right(laid_out({.m = edge, .n = edge - 1, .k = edge + 1}, aligned));
    expect_right(laid_out({.m = edge + 1, .n = edge, .k = edge - 1}, aligned));
  }
}

TEST_P(MatmulConformance, FewRows) {
  for (const int64_t m : {1, 2, 7, 16, 33, 128}) {
    expect_right({.m = m, .n = 528, .k = 1152, .b = {.transposed = m % 2 == 0}});
    expect_right({.m = m, .n = 333, .k = 1001, .b = transposed(aligned, m % 2 != 0)});
  }
}

TEST_P(MatmulConformance, FewColumns) {
  for (const int64_t n : {1, 6, 16, 31}) {
    expect_right(laid_out({.m = 555, .n = n, .k = 700}, aligned));
  }
}

// More tiles than a GPU has multiprocessors, and more rows and columns than a CPU's cache blocks.
TEST_P(MatmulConformance, SeveralWavesOfTiles) {
  expect_right(laid_out({.m = 2100, .n = 2300, .k = 200}, aligned));
}

TEST_P(MatmulConformance, SeveralBlocksOfK) {
  expect_right({.m = 150, .n = 272, .k = 4400, .b = {.transposed = true}});
}

// Whole numbers make the check exact, where a tolerance would have grown past one product.
TEST_P(MatmulConformance, VeryLongKWithASmallOutput) {
  expect_right({.m = 8,
                .n = 16,
                .k = 147'456,
                .out_dtype = DType::f32,
                .b = {.transposed = true},
                .values = Values::small_integers});
}

class MatmulLayouts : public MatmulConformance {
 protected:
  static void expect_right_in(const Layout& a, const Layout& b, const Layout& out) {
    for (MatmulCase problem : one_of_each_kind()) {
      problem.a = a;
      problem.b = b;
      problem.out = out;
      expect_right(problem);
    }
  }

  static void expect_right_in_every_order(const Layout& layout, bool transposed_out) {
    for (const bool transposed_a : {false, true}) {
      for (const bool transposed_b : {false, true}) {
        expect_right_in(transposed(layout, transposed_a), transposed(layout, transposed_b),
                        transposed(layout, transposed_out));
      }
    }
  }
};

INSTANTIATE_TEST_SUITE_P(, MatmulLayouts, testing::ValuesIn(all_targets(matmul_types)),
                         testing::PrintToStringParamName());

TEST_P(MatmulLayouts, Aligned) {
  expect_right_in_every_order(aligned, false);
}

TEST_P(MatmulLayouts, AlignedWithATransposedOutput) {
  expect_right_in_every_order(aligned, true);
}

TEST_P(MatmulLayouts, Unaligned) {
  expect_right_in_every_order(unaligned, false);
  expect_right_in(unaligned, unaligned, transposed(unaligned));
}

TEST_P(MatmulLayouts, OnlyOneStartIsUnaligned) {
  const Layout shifted = {.alignment = 16, .offset = 1};
  expect_right_in(shifted, aligned, aligned);
  expect_right_in(aligned, shifted, aligned);
  expect_right_in(aligned, aligned, shifted);
}

TEST_P(MatmulLayouts, WithNoGuardZones) {
  const Layout bare = {.guarded = false};
  expect_right_in(bare, bare, bare);
  const Layout bare_aligned = {.alignment = 16, .guarded = false};
  expect_right_in(bare_aligned, transposed(bare_aligned), bare_aligned);
}

TEST_P(MatmulLayouts, Stepped) {
  expect_right_in({.step = 2}, {.step = 3}, {.step = 2});
  expect_right_in({.transposed = true, .step = 4}, {.transposed = true, .step = 16}, aligned);
}

TEST_P(MatmulLayouts, NegativeStrides) {
  for (const unsigned axes : {rows, columns, rows | columns}) {
    const Layout layout = {.alignment = 16, .reversed = axes};
    expect_right_in(layout, layout, layout);
  }
}

TEST_P(MatmulLayouts, ZeroStrides) {
  for (const unsigned axes : {rows, columns, rows | columns}) {
    const Layout layout = {.alignment = 16, .repeated = axes};
    expect_right_in(layout, aligned, aligned);
    expect_right_in(aligned, layout, aligned);
  }
}

TEST_P(MatmulLayouts, PackedWeights) {
  for (MatmulCase problem : one_of_each_kind()) {
    problem.packed = true;
    for (const Layout& b : {aligned, transposed(unaligned), Layout{.step = 2, .reversed = rows}}) {
      problem.b = b;
      expect_right(problem);
    }
  }
}

TEST_P(MatmulLayouts, PackedWeightsOfOtherSizes) {
  expect_right({.m = 1, .n = 1, .k = 1, .packed = true});
  expect_right({.m = 9, .n = 20, .k = 0, .packed = true});
  expect_right({.m = 9, .n = 0, .k = 20, .packed = true});
  expect_right({.m = 1, .n = 700, .k = 2500, .a_is_vector = true, .packed = true});
  expect_right({.m = 70, .n = 600, .k = 2500, .out = transposed(aligned), .packed = true});
  expect_right(
      {.m = 21, .n = 96, .k = 80, .a_batch = {2, 3}, .a = {.interleaved = true}, .packed = true});
}

TEST_P(MatmulLayouts, PackedWeightsDoNotReferToTheirSource) {
  MatmulTrial trial =
      make_trial({.m = 64, .n = 128, .k = 128, .b = transposed({}), .packed = true});
  trial.b.upload(Operand(device(), dtype(), trial.problem.b_shape(), trial.problem.b));
  run(trial.call());
  trial.b.upload();
  expect_right_result(trial);
}

TEST_P(MatmulConformance, Vectors) {
  expect_right({.n = 300, .k = 200, .a_is_vector = true});
  expect_right({.m = 300, .k = 200, .b_is_vector = true});
  expect_right({.k = 1000, .a_is_vector = true, .b_is_vector = true});
  expect_right({.n = 40, .k = 50, .b_batch = {2, 3}, .a_is_vector = true, .a = {.step = 2}});
  expect_right({.m = 40, .k = 50, .a_batch = {2, 3}, .b_is_vector = true, .bias = Addend{{40}}});
}

TEST_P(MatmulConformance, BatchesBroadcast) {
  const std::vector<std::pair<Sizes, Sizes>> pairs = {
      {{3}, {3}},       {{3}, {}},     {{}, {3}},  {{1}, {4}},       {{2, 3}, {2, 3}},
      {{2, 1}, {1, 3}}, {{2, 3}, {3}}, {{0}, {1}}, {{2, 3}, {2, 1}}, {{2, 1, 3}, {4, 1}}};
  for (const auto& [a_batch, b_batch] : pairs) {
    expect_right(
        laid_out({.m = 37, .n = 70, .k = 45, .a_batch = a_batch, .b_batch = b_batch}, aligned));
  }
}

TEST_P(MatmulConformance, BatchesOfTheHighestRank) {
  expect_right({.m = 5,
                .n = 16,
                .k = 32,
                .a_batch = {2, 1, 2, 1, 3, 1},
                .b_batch = {1, 2, 1, 2, 1, 2},
                .bias = Addend{{2, 1, 1, 1, 3, 1, 1, 16}}});
}

TEST_P(MatmulConformance, BatchesInOtherLayouts) {
  const MatmulCase problem = {.m = 140, .n = 150, .k = 72, .a_batch = {2, 3}, .b_batch = {2, 3}};
  expect_right(laid_out(problem, unaligned));
  expect_right(laid_out(problem, transposed(aligned)));
  expect_right(laid_out(problem, {.interleaved = true, .alignment = 16}));
  expect_right(laid_out(problem, {.alignment = 16, .reversed = batches}));
  MatmulCase expanded = laid_out(problem, aligned);
  expanded.a.repeated = batches;
  expect_right(expanded);
}

// More than the 65,535 blocks that a GPU's grid has along its second and third axes.
TEST_P(MatmulConformance, BatchOfManyTinyMatrices) {
  expect_right({.m = 2, .n = 3, .k = 4, .a_batch = {70'000}, .b_batch = {70'000}});
}

Layout random_layout(tune::Random& random, bool is_input) {
  return {.transposed = random.one_in(2),
          .interleaved = random.one_in(4),
          .step = random.one_in(8) ? 2 : 1,
          .padding = random.choice({0, 0, 1, 24}),
          .alignment = random.choice({1, 16, 16}),
          .offset = random.one_in(4) ? random.between(1, 7) : 0,
          .reversed = random.one_in(8) ? static_cast<unsigned>(random.between(1, 15)) : 0,
          .repeated = is_input && random.one_in(10) ? random.choice({rows, columns, batches}) : 0};
}

// Some of the last axes of `shape`, with some of those cut to size 1.
Sizes random_broadcast(tune::Random& random, const Sizes& shape) {
  Sizes part(shape.begin() + random.between(0, std::ssize(shape)) / 2, shape.end());
  for (int64_t& size : part) {
    size = random.one_in(4) ? 1 : size;
  }
  return part;
}

MatmulCase random_case(uint64_t seed, DType dtype) {
  tune::Random random(seed);
  const auto size = [&] { return random.between(1, random.choice({8, 70, 300})); };
  const Sizes batch = random.choice<Sizes>({{}, {}, {3}, {2, 2}});
  MatmulCase problem = {.m = size(),
                        .n = size(),
                        .k = size(),
                        .dtype = dtype,
                        .a_batch = random_broadcast(random, batch),
                        .b_batch = random.one_in(3) ? Sizes{} : random_broadcast(random, batch),
                        .a = random_layout(random, true),
                        .b = random_layout(random, true),
                        .out = random_layout(random, false),
                        .alpha = random.choice({1.0, 1.0, -0.3}),
                        .seed = seed};
  problem.packed = problem.b_batch.empty() && random.one_in(3);
  const auto addend = [&] {
    return Addend{.shape = random_broadcast(random, problem.out_shape()),
                  .dtype = random.choice({problem.output_type(), DType::f32, dtype}),
                  .layout = random_layout(random, true)};
  };
  if (random.one_in(3)) {
    problem.beta = random.choice({1.0, -1.7});
    problem.c = addend();
    problem.in_place = random.one_in(2);
  }
  if (random.one_in(3)) {
    problem.bias = addend();
  }
  const int last = info(dtype).is_float() ? TW_ACTIVATION_SILU : TW_ACTIVATION_RELU;
  problem.activation = static_cast<tw_activation>(random.one_in(2) ? random.between(0, last) : 0);
  return problem;
}

// --gtest_random_seed=N draws other cases.
TEST_P(MatmulConformance, RandomCases) {
  constexpr uint64_t count = 60;
  const uint64_t first = count * GTEST_FLAG_GET(random_seed);
  for (uint64_t seed = first; seed < first + count; ++seed) {
    expect_right(random_case(seed, dtype()));
  }
}

}  // namespace
}  // namespace tw::test
