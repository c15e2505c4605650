#include "conformance/linear_suite.h"

#include <span>

#include "common/arithmetic.h"

namespace tw::test {
namespace {

std::vector<LinearTarget> linear_targets(std::span<const char* const> on_cpu,
                                         std::span<const char* const> on_gpu) {
  std::vector<LinearTarget> targets;
  for (const Target& target : all_targets({DType::f32})) {
    for (const char* weights : target.is_gpu() ? on_gpu : on_cpu) {
      targets.push_back({target, weights});
    }
  }
  return targets;
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const LinearTarget& target) {
  const std::string name = testing::PrintToString(static_cast<const Target&>(target));
  return stream << name.substr(0, name.rfind('_') + 1) << target.weights;
}

LinearTrial LinearTest::make_trial(LinearCase problem) {
  problem.type = type().name;
  problem.k = round_up(problem.k, type().block_size);
  return {context(), problem};
}

void LinearTest::run(const LinearCall& call) {
  const tw_context on_target = context();
  call.run(on_target);
  tune::require_ok(tw_synchronize(&on_target));
}

tune::Verdict LinearTest::expect_right_result(LinearTrial& trial) {
  // The CPU has many families to get through, and a GPU's host has cores to spare.
  const tune::Verdict verdict = trial.check(GetParam().is_gpu() ? 4'000'000 : 200'000);
  const std::string call = "\n  " + trial.description() + "\n  kernel: " + tw_last_kernel();
  EXPECT_TRUE(verdict.passed()) << verdict.failure << call;
  EXPECT_TRUE(trial.inputs_are_unchanged()) << call;
  return verdict;
}

tune::Verdict LinearTest::expect_right(LinearTrial& trial) {
  SCOPED_TRACE(trial.problem.label());
  trial.upload();
  run(trial.call());
  return expect_right_result(trial);
}

tune::Verdict LinearTest::expect_right(const LinearCase& problem) {
  LinearTrial trial = make_trial(problem);
  return expect_right(trial);
}

void LinearTest::expect_right_for_any_m(LinearCase problem) {
  for (const int64_t m : few_and_many) {
    problem.m = m;
    expect_right(problem);
  }
}

void change_elements(const tune::Operand& matrix,
                     const std::function<double(int64_t, int64_t, double)>& change) {
  const tw_tensor view = matrix.on_host();
  for (int64_t ordinal = 0; ordinal < reference::element_count(view); ++ordinal) {
    const reference::Index index = reference::unravel(view, ordinal);
    reference::store(view, index, change(index[1], index[0], reference::load(view, index)));
  }
}

INSTANTIATE_TEST_SUITE_P(, LinearTypes,
                         testing::ValuesIn(linear_targets(weight_type_names(),
                                                          weight_type_names())),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, LinearSteps,
                         testing::ValuesIn(linear_targets(std::array{"q4_0", "f16", "q4_k", "f32"},
                                                          std::array{"q4_0", "f16"})),
                         testing::PrintToStringParamName());

}  // namespace tw::test
