// Attention where 32-bit offsets and grid sizes run out, and on very long sequences. These tests
// take gigabytes of a GPU's memory; --gtest_filter=-*Huge* leaves them out.
#include "conformance/attention_suite.h"
#include "conformance/stretched.h"
#include "core/error.h"
#include "support/system.h"
#include "tune/attention_check.h"

namespace tw::test {
namespace {

class AttentionHugeOffsets : public AttentionConformance {
 protected:
  // Stretches that axis of each of the tensors in turn.
  static void expect_right_when_stretched(const AttentionCase& problem, int axis,
                                          std::initializer_list<const char*> names) {
    for (const char* name : names) {
      SCOPED_TRACE(name);
      AttentionTrial trial = make_trial(problem);
      AttentionCall call = trial.call();
      std::optional<Stretched> stretched;
      try {
        stretched.emplace(call[name], axis);
      } catch (const Error& error) {
        ASSERT_EQ(error.status(), TW_ERROR_MEMORY) << error.what();
        GTEST_SKIP() << error.what();
      }
      call[name] = stretched->view();
      run(call);
      stretched->copy_back();
      expect_right_result(trial);
    }
  }
};

INSTANTIATE_TEST_SUITE_P(, AttentionHugeOffsets, testing::ValuesIn(all_targets({DType::bf16})),
                         testing::PrintToStringParamName());

TEST_P(AttentionHugeOffsets, WideStrides) {
  const auto all = {"q", "k", "v", "out", "lse", "d_out", "d_q", "d_k", "d_v"};
  expect_right_when_stretched({.batch = 3, .queries = 70, .keys = 80, .backward = true}, 0, all);
  expect_right_when_stretched({.queries = 70, .keys = 80, .backward = true}, 2, all);
  expect_right_when_stretched({.queries = 70, .keys = 80, .backward = true, .mask = Mask{}}, 2,
                              {"mask"});
}

TEST_P(AttentionHugeOffsets, FarPages) {
  for (const int64_t queries : {1, 70}) {
    AttentionCase problem = ragged(KeyStore::paged);
    problem.queries = queries;
    problem.append = true;
    expect_right_when_stretched(problem, 0, {"k", "v"});
  }
}

// Every family of a GPU, but only the CPU's best: the others would take minutes.
std::vector<Target> fast_targets(DType dtype) {
  std::vector<Target> targets = all_targets({dtype});
  std::erase_if(targets,
                [](const Target& target) { return target.is_gpu() == target.family.empty(); });
  return targets;
}

class AttentionHugeSizes : public AttentionConformance {
 protected:
  void SetUp() override { TW_SKIP_LARGE_CASE_IF_EMULATED(); }
};

INSTANTIATE_TEST_SUITE_P(, AttentionHugeSizes, testing::ValuesIn(fast_targets(DType::bf16)),
                         testing::PrintToStringParamName());

TEST_P(AttentionHugeSizes, MillionsOfQueries) {
  expect_right({.queries = 9'530'399, .keys = 4, .head_size = 8, .lse = false});
}

TEST_P(AttentionHugeSizes, TensOfThousandsOfSequencesOrHeads) {
  expect_right({.batch = 70'000, .queries = 2, .keys = 3, .head_size = 8, .backward = true});
  expect_right({.heads = 70'000, .queries = 2, .keys = 3, .head_size = 8, .backward = true});
}

// With so many heads and rows that the sample's scatter needs no allowance.
TEST_P(AttentionHugeSizes, EightBitErrorOnNormalInputs) {
  AttentionTrial trial =
      make_trial({.heads = 32, .queries = 256, .keys = 4096, .head_size = 128, .eight_bit = true});
  run(trial.call());
  const tune::Verdict verdict = trial.check(500'000'000);
  EXPECT_EQ(verdict.failure, "");
  EXPECT_LE(verdict.relative_error, tune::eight_bit_error);
}

TEST_P(AttentionHugeSizes, EightBitAt200000Keys) {
  expect_right({.queries = 256, .keys = 200'000, .head_size = 128, .eight_bit = true});
  // With this many tasks a GPU does not split the keys, so one loop adds them all up.
  expect_right({.heads = 72,
                .key_heads = 1,
                .queries = 17,
                .keys = 200'000,
                .head_size = 128,
                .eight_bit = true});
}

class AttentionHugeSums : public AttentionConformance {};

INSTANTIATE_TEST_SUITE_P(, AttentionHugeSums, testing::ValuesIn(fast_targets(DType::f16)),
                         testing::PrintToStringParamName());

// The weights add up to more than f16 holds, and after the division each is below its range.
TEST_P(AttentionHugeSums, EqualWeightsOf200000Keys) {
  TW_SKIP_LARGE_CASE_IF_EMULATED();
  for (const int64_t queries : {1, 130}) {
    AttentionTrial trial = make_trial({.queries = queries, .keys = 200'000, .scale = 0});
    trial["v"].fill(3);
    trial.upload();
    expect_right(trial);
  }
}

}  // namespace
}  // namespace tw::test
