// Matmul over the ways that operands lie in memory, packed weights included.
#include "conformance/matmul_suite.h"

namespace tw::test {
namespace {

using tune::columns;
using tune::rows;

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

}  // namespace
}  // namespace tw::test
