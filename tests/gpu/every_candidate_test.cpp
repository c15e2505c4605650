// The conformance suite meets only the configs that the cost model favours for its sizes. This
// runs every config that could be picked.
#include <gtest/gtest.h>

#include "api/boundary.h"
#include "core/dtype.h"
#include "gpu/gpu.h"
#include "select/config_text.h"
#include "select/gemm_pick.h"
#include "tune/matmul_trial.h"

namespace tw::test {
namespace {

// The operands' type, whether a and b are transposed, and whether m is small.
using Case = std::tuple<DType, bool, bool, bool>;

class EveryCandidate : public testing::TestWithParam<Case> {};

tune::MatmulCase problem_for(const Case& tested) {
  const auto [dtype, transpose_a, transpose_b, is_thin] = tested;
  tune::MatmulCase problem = {.m = is_thin ? 13 : 333,
                              .n = 328,
                              .k = 6201,
                              .dtype = dtype,
                              .a = {.transposed = transpose_a, .alignment = 16},
                              .b = {.transposed = transpose_b, .alignment = 16}};
  if (dtype != DType::i8) {
    problem.alpha = 0.5;
    problem.bias = tune::Addend{.shape = {problem.n}};
  }
  return problem;
}

TEST_P(EveryCandidate, GivesTheRightResult) {
  const tw_device device = tune::available_devices().back();
  if (device.kind == TW_CPU) {
    GTEST_SKIP() << "needs a GPU";
  }
  const select::GpuTarget& target = dynamic_cast<gpu::Gpu&>(api::backend_for(device)).target();
  const tune::Stream stream(device);
  const tune::MatmulCase problem = problem_for(GetParam());
  tune::MatmulTrial trial(stream.context(), problem);
  const select::GemmShape shape = {.m = problem.m,
                                   .n = problem.n,
                                   .k = problem.k,
                                   .dtype = problem.dtype,
                                   .out_dtype = problem.output_type(),
                                   .a = {.k_major = !problem.a.transposed},
                                   .b = {.k_major = problem.b.transposed}};
  int count = 0;
  for (const MainLoop loop : {MainLoop::hopper, MainLoop::portable}) {
    for (const select::GemmPlan& plan : select::gemm_candidates(shape, target, loop)) {
      const std::string name = select::config_name(plan.config);
      const tw_context context = stream.context(name.c_str());
      trial.upload();
      trial.call().run(context);
      ASSERT_EQ(tw_synchronize(&context), TW_OK) << name << ": " << tw_last_error();
      EXPECT_EQ(trial.check(1'000'000).failure, "") << name << " on " << trial.description();
      ++count;
    }
  }
  EXPECT_GE(count, 4);
}

std::string case_name(const testing::TestParamInfo<Case>& tested) {
  const auto [dtype, transpose_a, transpose_b, is_thin] = tested.param;
  return fmt::format("{}_{}{}_{}", info(dtype).name, transpose_a ? 't' : 'n',
                     transpose_b ? 't' : 'n', is_thin ? "thin" : "square");
}

INSTANTIATE_TEST_SUITE_P(Gpu, EveryCandidate,
                         testing::Combine(testing::Values(DType::bf16, DType::i8, DType::f32),
                                          testing::Bool(), testing::Bool(), testing::Bool()),
                         case_name);

}  // namespace
}  // namespace tw::test
