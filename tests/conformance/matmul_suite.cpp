#include "conformance/matmul_suite.h"

#include "core/error.h"

namespace tw::test {

MatmulCase laid_out(MatmulCase problem, const Layout& layout) {
  problem.a = layout;
  problem.b = layout;
  problem.out = layout;
  return problem;
}

std::vector<MatmulCase> one_of_each_kind() {
  return {{.m = 203, .n = 277, .k = 141},
          {.m = 5, .n = 331, .k = 523},
          {.m = 301, .n = 3, .k = 211},
          {.m = 19, .n = 23, .k = 29}};
}

MatmulTrial MatmulConformance::make_trial(MatmulCase problem) {
  problem.dtype = dtype();
  return {context(), problem};
}

void MatmulConformance::run(const MatmulCall& call) {
  const tw_context on_target = context();
  call.run(on_target);
  tune::require_ok(tw_synchronize(&on_target));
}

void MatmulConformance::expect_right_result(MatmulTrial& trial) {
  // The CPU has many families to get through, and a GPU's host has cores to spare.
  const int64_t products = GetParam().is_gpu() ? 20'000'000 : 1'500'000;
  const tune::Verdict verdict = trial.check(products);
  const std::string call = "\n  " + trial.description() + "\n  kernel: " + tw_last_kernel();
  EXPECT_TRUE(verdict.passed()) << verdict.failure << call;
  EXPECT_TRUE(trial.inputs_are_unchanged()) << call;
}

void MatmulConformance::expect_right(MatmulTrial& trial) {
  try {
    run(trial.call());
  } catch (const Error& error) {
    FAIL() << error.what() << "\n  " << trial.description()
           << "\n  last kernel: " << tw_last_kernel();
  }
  expect_right_result(trial);
}

void MatmulConformance::expect_right(const MatmulCase& problem) {
  MatmulTrial trial = make_trial(problem);
  expect_right(trial);
}

std::vector<DType> MatmulConformance::output_types() {
  std::vector<DType> types = {DType::f32, DType::f16, DType::bf16};
  if (dtype() == DType::i8) {
    types.push_back(DType::i32);
  }
  return types;
}

INSTANTIATE_TEST_SUITE_P(, MatmulConformance, testing::ValuesIn(all_targets(matmul_types)),
                         testing::PrintToStringParamName());

}  // namespace tw::test
