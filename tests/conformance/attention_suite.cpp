#include "conformance/attention_suite.h"

#include "core/error.h"

namespace tw::test {

AttentionCase laid_out(AttentionCase problem, const Layout& layout) {
  problem.q = layout;
  problem.k = layout;
  problem.v = layout;
  problem.out = layout;
  return problem;
}

AttentionCase with_backward(AttentionCase problem) {
  problem.backward = true;
  return problem;
}

AttentionCase ragged(KeyStore store) {
  return {.batch = 3,
          .heads = 4,
          .key_heads = 2,
          .queries = store == KeyStore::packed ? 150 : 70,
          .keys = 200,
          .query_lengths = store == KeyStore::packed ? Sizes{37, 150, 64} : Sizes{},
          .store = store,
          .key_lengths = {131, 200, 77}};
}

void run_on(const Target& target, const AttentionCall& call) {
  const tw_context context = target.context();
  call.run(context);
  tune::require_ok(tw_synchronize(&context));
}

void expect_right_result_on(const Target& target, AttentionTrial& trial) {
  // The CPU has many families to get through, and a GPU's host has cores to spare.
  const tune::Verdict verdict = trial.check(target.is_gpu() ? 25'000'000 : 2'000'000);
  const std::string call = "\n  " + trial.description() + "\n  kernel: " + tw_last_kernel();
  EXPECT_TRUE(verdict.passed()) << verdict.failure << call;
  EXPECT_TRUE(trial.matches_device()) << "an input has changed, or the cache is wrong" << call;
}

void expect_right_on(const Target& target, AttentionTrial& trial) {
  try {
    run_on(target, trial.call());
  } catch (const Error& error) {
    FAIL() << error.what() << "\n  " << trial.description()
           << "\n  last kernel: " << tw_last_kernel();
  }
  expect_right_result_on(target, trial);
}

AttentionTrial AttentionConformance::make_trial(AttentionCase problem) {
  problem.dtype = dtype();
  return {device(), problem};
}

void AttentionConformance::expect_right(const AttentionCase& problem) {
  AttentionTrial trial = make_trial(problem);
  expect_right(trial);
}

INSTANTIATE_TEST_SUITE_P(, AttentionConformance, testing::ValuesIn(all_targets(attention_types)),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, AttentionOptions, testing::ValuesIn(all_targets({DType::bf16})),
                         testing::PrintToStringParamName());

}  // namespace tw::test
