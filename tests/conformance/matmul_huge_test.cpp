// Matmul where 32-bit offsets and grid sizes run out. These tests take gigabytes of a GPU's memory
// (of the host's, mostly untouched address space); --gtest_filter=-*Huge* leaves them out.
#include <fmt/format.h>

#include "conformance/matmul_suite.h"
#include "conformance/stretched.h"
#include "core/error.h"
#include "support/system.h"

namespace tw::test {
namespace {

class MatmulHugeOffsets : public MatmulConformance {
 protected:
  // Stretches each of a, b and out in turn.
  static void expect_right_when_stretched(const MatmulCase& problem) {
    for (tw_tensor MatmulCall::*operand : {&MatmulCall::a, &MatmulCall::b, &MatmulCall::out}) {
      MatmulTrial trial = make_trial(problem);
      MatmulCall call = trial.call();
      std::optional<Stretched> stretched;
      try {
        stretched.emplace(call.*operand);
      } catch (const Error& error) {
        ASSERT_EQ(error.status(), TW_ERROR_MEMORY) << error.what();
        GTEST_SKIP() << error.what();
      }
      call.*operand = stretched->view();
      SCOPED_TRACE(fmt::format("first strides: a {}, b {}, out {}", call.a.strides[0],
                               call.b.strides[0], call.out.strides[0]));
      run(call);
      stretched->copy_back();
      expect_right_result(trial);
    }
  }
};

INSTANTIATE_TEST_SUITE_P(, MatmulHugeOffsets, testing::ValuesIn(all_targets(matmul_types)),
                         testing::PrintToStringParamName());

TEST_P(MatmulHugeOffsets, WideStrides) {
  expect_right_when_stretched({.m = 70, .n = 80, .k = 48});
  expect_right_when_stretched({.m = 3, .n = 35, .k = 9});
  expect_right_when_stretched({.m = 40, .n = 48, .k = 32, .a_batch = {3}, .b_batch = {3}});
}

class MatmulHugeSizes : public MatmulConformance {
 protected:
  void SetUp() override { TW_SKIP_LARGE_CASE_IF_EMULATED(); }
};

INSTANTIATE_TEST_SUITE_P(, MatmulHugeSizes, testing::ValuesIn(all_targets({DType::bf16})),
                         testing::PrintToStringParamName());

constexpr int64_t millions = 9'530'399;

TEST_P(MatmulHugeSizes, MillionsOfRows) {
  expect_right({.m = millions, .n = 4, .k = 4});
}

TEST_P(MatmulHugeSizes, MillionsOfColumns) {
  expect_right({.m = 4, .n = millions, .k = 4});
}

TEST_P(MatmulHugeSizes, MillionsOfProducts) {
  expect_right(
      {.m = 2, .n = 2, .k = millions, .out_dtype = DType::f32, .values = Values::small_integers});
}

}  // namespace
}  // namespace tw::test
