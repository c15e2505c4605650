// What context.kernel may say on the CPU.
#include <gmock/gmock.h>

#include "core/device.h"
#include "tune/matmul_trial.h"

namespace tw::test {
namespace {

using testing::AllOf;
using testing::EndsWith;
using testing::HasSubstr;
using testing::StartsWith;
using tune::MatmulTrial;

tw_context forcing(const char* kernel) {
  tw_context context = tw_default_context(cpu_device);
  context.kernel = kernel;
  return context;
}

tw_status run(const MatmulTrial& trial, const char* kernel) {
  const tw_context context = forcing(kernel);
  const tune::MatmulCall call = trial.call();
  const tw_matmul_args args = call.args();
  return tw_matmul(&context, &args);
}

TEST(CpuKernelChoice, AnUnknownNameListsTheKnownOnes) {
  const MatmulTrial trial(forcing(nullptr), {.m = 3, .n = 4, .k = 5});
  for (const char* kernel : {"hopper", "port", "portable fast", "tiled", " tiled", "avx512 vnni"}) {
    EXPECT_EQ(run(trial, kernel), TW_ERROR_ARGUMENT) << kernel;
    EXPECT_THAT(tw_last_error(), AllOf(HasSubstr(kernel), EndsWith("portable, portable basic")));
    EXPECT_TRUE(trial.out.matches_device());
  }
}

TEST(CpuKernelChoice, TheDotLoopRefusesARowMajorB) {
  const MatmulTrial trial(forcing(nullptr), {.m = 3, .n = 4, .k = 5});
  EXPECT_EQ(run(trial, "portable dot"), TW_ERROR_ARGUMENT);
  EXPECT_THAT(tw_last_error(), HasSubstr("contiguous along K"));
}

TEST(CpuKernelChoice, PackedWeightsKeepTheirKernels) {
  MatmulTrial trial(forcing("portable"), {.m = 3, .n = 40, .k = 50, .packed = true});
  ASSERT_EQ(run(trial, nullptr), TW_OK);
  EXPECT_THAT(tw_last_kernel(), StartsWith("portable "));
  EXPECT_TRUE(trial.check().passed());
}

TEST(CpuKernelChoice, PackedWeightsRefuseAnotherFamily) {
  const MatmulTrial trial(forcing(nullptr), {.m = 3, .n = 40, .k = 50, .packed = true});
  ASSERT_EQ(run(trial, nullptr), TW_OK);
  if (std::string_view(tw_last_kernel()).starts_with("portable")) {
    GTEST_SKIP() << "this CPU has only one kernel family";
  }
  EXPECT_EQ(run(trial, "portable"), TW_ERROR_ARGUMENT);
  EXPECT_THAT(tw_last_error(), HasSubstr("which packed_b was packed for"));
}

}  // namespace
}  // namespace tw::test
