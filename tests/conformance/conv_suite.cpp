#include "conformance/conv_suite.h"

namespace tw::test {

const std::vector<ConvOutputs>& both_conv_calls() {
  static const std::vector<ConvOutputs> calls = {
      {ConvRole::out}, {ConvRole::d_x, ConvRole::d_weight, ConvRole::d_bias}};
  return calls;
}

ConvTrial ConvConformance::make_trial(ConvCase problem) {
  problem.dtype = dtype();
  return {device(), problem};
}

void ConvConformance::run(const ConvCall& call, const ConvOutputs& outputs) {
  const tw_context on_target = context();
  tune::require_ok(call.run(on_target, outputs));
  tune::require_ok(tw_synchronize(&on_target));
}

void ConvConformance::expect_right_result(ConvTrial& trial, const ConvOutputs& outputs) {
  // The CPU has many families to get through, and a GPU's host has cores to spare.
  const tune::Verdict verdict = trial.check(outputs, GetParam().is_gpu() ? 4e5 : 2.5e4);
  EXPECT_TRUE(verdict.passed()) << verdict.failure << "\n  kernel: " << tw_last_kernel();
  EXPECT_TRUE(trial.is_unchanged_but_for(outputs)) << tw_last_kernel();
}

void ConvConformance::expect_right(const ConvCase& problem) {
  SCOPED_TRACE(problem.label());
  ConvTrial trial = make_trial(problem);
  for (const ConvOutputs& outputs : both_conv_calls()) {
    run(trial.call(), outputs);
    expect_right_result(trial, outputs);
  }
}

void ConvConformance::expect_right_in_both_layouts(const ConvCase& problem) {
  expect_right(problem.laid_out(channels_first));
  expect_right(problem.laid_out(channels_last));
}

INSTANTIATE_TEST_SUITE_P(, ConvConformance,
                         testing::ValuesIn(all_targets({DType::f32, DType::f16, DType::bf16})),
                         testing::PrintToStringParamName());

}  // namespace tw::test
