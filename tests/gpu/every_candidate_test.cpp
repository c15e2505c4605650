// The conformance suite meets only the configs that the cost model favours for its sizes. This
// runs every config that could be picked.
#include <gtest/gtest.h>

#include "api/boundary.h"
#include "core/dtype.h"
#include "cpu/backend.h"
#include "cpu/threads.h"
#include "gpu/gpu.h"
#include "gpu/matmul_kernels.h"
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

// `shape` is what the library makes of the problem, but for its sizes and output type.
void expect_every_candidate_right(const tune::MatmulCase& problem, select::GemmShape shape) {
  const tw_device device = tune::available_devices().back();
  if (device.kind == TW_CPU) {
    GTEST_SKIP() << "needs a GPU";
  }
  auto& gpu = dynamic_cast<gpu::Gpu&>(api::backend_for(device));
  const tune::Stream stream(device);
  tune::MatmulTrial trial(stream.context(), problem);
  shape.m = problem.m;
  shape.n = problem.n;
  shape.k = problem.k;
  shape.out_dtype = problem.output_type();
  shape.is_native_fp8 = shape.a.stored && shape.a.coded == select::Coded::no &&
                        gpu.target().has_matrix_step(problem.dtype);
  std::vector<select::GemmPlan> plans =
      select::gemm_candidates(shape, gpu.target(), MainLoop::hopper);
  // With FP8, the portable loop would only multiply bf16 or f32 once more.
  if (plans.empty() || !shape.is_plain_fp8()) {
    std::ranges::copy(select::gemm_candidates(shape, gpu.target(), MainLoop::portable),
                      std::back_inserter(plans));
  }
  // RDNA has registers only for the small tiles, and too few processors to want K split.
  EXPECT_GE(plans.size(), gpu.target().is_rdna() ? 1 : 3);
  cpu::parallel_for(std::ssize(plans), cpu::thread_count(), [&](int64_t index, int /*worker*/) {
    EXPECT_NO_THROW(gpu.function(gpu::gemm_kernel(plans[index])));
  });
  for (const select::GemmPlan& plan : plans) {
    const std::string name = select::config_name(plan.config);
    const tw_context context = stream.context(name.c_str());
    trial.upload();
    trial.call().run(context);
    ASSERT_EQ(tw_synchronize(&context), TW_OK) << name << ": " << tw_last_error();
    EXPECT_EQ(trial.check(1'000'000).failure, "") << name << " on " << trial.description();
  }
}

TEST_P(EveryCandidate, GivesTheRightResult) {
  const tune::MatmulCase problem = problem_for(GetParam());
  expect_every_candidate_right(
      problem, {.dtype = problem.dtype,
                .a = {.k_major = !problem.a.transposed},
                .b = {.k_major = problem.b.transposed},
                .finish = problem.dtype == DType::f64 ? GemmFinish::whole : GemmFinish::basic});
}

// Only NVIDIA's candidates gather. The others copy such operands, and then run the kernels above.
TEST_P(EveryCandidate, GivesTheRightResultOnUnalignedOperands) {
  tune::MatmulCase problem = problem_for(GetParam());
  if (tune::available_devices().back().kind != TW_CUDA) {
    GTEST_SKIP() << "needs an NVIDIA GPU";
  }
  problem.n = 327;
  problem.bias.reset();
  problem.a.alignment = problem.b.alignment = 1;
  expect_every_candidate_right(
      problem, {.dtype = problem.dtype,
                .a = {.k_major = !problem.a.transposed, .aligned = false},
                .b = {.k_major = problem.b.transposed, .aligned = false},
                .simple_output = false,
                .finish = problem.dtype == DType::f64 ? GemmFinish::whole : GemmFinish::basic});
}

// How FP8 is scaled, and whether m is small.
class EveryFp8Candidate : public testing::TestWithParam<std::tuple<std::string, bool>> {};

TEST_P(EveryFp8Candidate, GivesTheRightResult) {
  using select::Coded;
  const auto [scaling, is_thin] = GetParam();
  tune::MatmulCase problem = problem_for({DType::e4m3, false, true, is_thin});
  problem.k = 1700;
  select::GemmShape shape = {.a = {.stored = DType::e4m3}, .b = {.stored = DType::e4m3}};
  if (scaling == "lines" || scaling == "fast") {
    problem.scale_a = tune::Addend{{problem.m}};
    problem.scale_b = tune::Addend{{problem.n}};
    problem.precision = scaling == "fast" ? TW_MATMUL_FAST_FP8 : TW_MATMUL_FULL;
    shape.precision = static_cast<MatmulPrecision>(problem.precision);
    shape.finish = GemmFinish::scaled;
  } else {
    problem.scale_a = tune::Addend{{problem.m, 14}};
    problem.scale_b = tune::Addend{{14, scaling == "columns" ? problem.n : 3}};
    shape.dtype = DType::f32;
    shape.a.coded = Coded::by_narrow_blocks;
    shape.b.coded = scaling == "columns" ? Coded::by_narrow_blocks : Coded::by_wide_blocks;
  }
  if (scaling == "groups") {
    problem.b_batch = {3};
    problem.group_ends = {5, 5, static_cast<int>(problem.m) - 1};
    shape.groups = 3;
  }
  expect_every_candidate_right(problem, shape);
}

INSTANTIATE_TEST_SUITE_P(Gpu, EveryFp8Candidate,
                         testing::Combine(testing::Values("lines", "fast", "blocks", "columns",
                                                          "groups"),
                                          testing::Bool()));

std::string case_name(const testing::TestParamInfo<Case>& tested) {
  const auto [dtype, transpose_a, transpose_b, is_thin] = tested.param;
  return fmt::format("{}_{}{}_{}", info(dtype).name, transpose_a ? 't' : 'n',
                     transpose_b ? 't' : 'n', is_thin ? "thin" : "square");
}

INSTANTIATE_TEST_SUITE_P(Gpu, EveryCandidate,
                         testing::Combine(testing::Values(DType::bf16, DType::i8, DType::f32,
                                                          DType::f64),
                                          testing::Bool(), testing::Bool(), testing::Bool()),
                         case_name);

}  // namespace
}  // namespace tw::test
