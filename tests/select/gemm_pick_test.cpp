#include "select/gemm_pick.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>

#include "core/error.h"
#include "select/config_text.h"
#include "select/gemm_rules.h"
#include "select/gpus.h"

namespace tw::test {
namespace {

using select::GemmPlan;
using select::GemmShape;
using select::pick_gemm;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr std::array operand_types = {DType::f32, DType::f16, DType::bf16, DType::i8};

GemmShape square(int64_t size) {
  return {.m = size, .n = size, .k = size, .a = {}, .b = {}};
}

TEST(GemmPick, EveryShapeHasAPlanThatCoversIt) {
  std::mt19937 random(1);
  for (const auto& target : {h100(), a100(), rtx4090(), mi300x(), rx7900()}) {
    for (int round = 0; round < 400; ++round) {
      const GemmShape shape = random_shape(random, operand_types.at(round % 4));
      const GemmPlan plan = pick_gemm(shape, target, "");
      const GemmConfig& config = plan.config;
      SCOPED_TRACE(target.name + " " + select::config_name(config));
      ASSERT_STREQ(select::broken_rule(plan, shape, target), nullptr);
      ASSERT_GE(plan.cluster_rows * config.cluster_m * config.tile_m, plan.m);
      ASSERT_GE(plan.cluster_columns * config.cluster_n * config.tile_n, plan.n);
      ASSERT_GE(plan.steps * config.tile_k * config.cluster_k * config.slices, shape.k);
    }
  }
}

TEST(GemmPick, APicksNameAsksForThatPick) {
  std::mt19937 random(2);
  for (int round = 0; round < 400; ++round) {
    const GemmShape shape = random_shape(random, operand_types.at(round % 4));
    const std::string name = select::config_name(pick_gemm(shape, h100(), "").config);
    ASSERT_EQ(select::config_name(pick_gemm(shape, h100(), name).config), name);
  }
}

TEST(GemmPick, NewSizesSoonCompileNothing) {
  std::mt19937 random(3);
  std::set<std::string> compiled;
  for (int round = 0; round < 1000; ++round) {
    compiled.insert(
        select::config_source(pick_gemm(random_shape(random, DType::bf16), h100(), "").config));
  }
  EXPECT_LE(compiled.size(), 10);
}

TEST(GemmPick, SplitsALongKOverTheGpu) {
  const GemmShape shape = {.m = 16, .n = 16, .k = 147456, .a = {}, .b = {}};
  for (const char* family : {"hopper", "portable"}) {
    const GemmConfig config = pick_gemm(shape, h100(), family).config;
    EXPECT_GE(config.slices * config.cluster_k, 32) << family;
  }
}

TEST(GemmPick, StreamsALongLoopThatEndsInAThinWave) {
  const GemmShape shape = {.m = 2304, .n = 2048, .k = 16384, .a = {}, .b = {}};
  EXPECT_GT(pick_gemm(shape, h100(), "").config.stream_k, 0);
  EXPECT_EQ(pick_gemm(square(4096), h100(), "").config.stream_k, 0);
}

TEST(GemmPick, AFamilyKeepsToItsLoop) {
  EXPECT_EQ(pick_gemm(square(4096), h100(), "").config.loop, MainLoop::hopper);
  EXPECT_EQ(pick_gemm(square(4096), h100(), "Portable").config.loop, MainLoop::portable);
  EXPECT_EQ(pick_gemm(square(4096), a100(), "").config.loop, MainLoop::portable);
}

TEST(GemmPick, RefusesAKernelAndSaysWhy) {
  const auto refusal = [](const char* kernel, const char* reason) {
    EXPECT_THAT([&] { pick_gemm(square(512), h100(), kernel); },
                ThrowsMessage<Error>(HasSubstr(reason)));
  };
  refusal("avx2", "hopper or portable");
  refusal("hopper tile_q=3", "tile_m, tile_n");
  refusal("hopper tile_m", "NAME=VALUE");
  refusal("hopper stages=1", "from 2 to 30");
  refusal("hopper tile_m=64};int", "from 16 to 512");
  refusal("hopper tile_m=96", "multiple of 16");
  refusal("hopper stages=20", "shared memory");
  refusal("hopper stream_k=1 slices=2", "no other split of K");
  refusal("portable cluster_m=2", "belong to the Hopper loop");
  EXPECT_THAT([] { pick_gemm(square(512), a100(), "hopper"); },
              ThrowsMessage<Error>(HasSubstr("sm_80")));
}

}  // namespace
}  // namespace tw::test
