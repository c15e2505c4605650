// Matmul over sizes, vectors and batches.
#include <utility>

#include "conformance/matmul_suite.h"
#include "support/system.h"

namespace tw::test {
namespace {

using tune::batches;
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
  TW_SKIP_LARGE_CASE_IF_EMULATED();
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

}  // namespace
}  // namespace tw::test
