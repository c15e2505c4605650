#include "select/attention_pick.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/error.h"
#include "select/gpus.h"

namespace tw::test {
namespace {

using select::AttentionPlan;
using select::pick_attention;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(AttentionPick, EveryHeadFitsEveryGpu) {
  const select::GpuTarget vega = {"gfx900", 64, 64, 64 * 1024};
  for (const auto& target : {h100(), a100(), rtx4090(), mi300x(), rx7900(), vega}) {
    for (const DType dtype : {DType::bf16, DType::f32}) {
      for (const int head_size : {1, 64, 65, 128, 256}) {
        const Attention problem = attention_problem(dtype, 1000, head_size);
        std::vector<AttentionPlan> plans = select::pick_attention_backward(problem, target, "");
        plans.push_back(pick_attention(problem, target, ""));
        for (const AttentionPlan& plan : plans) {
          EXPECT_LE(plan.shared_bytes, target.shared_bytes) << target.name << ' ' << plan.name();
          EXPECT_GE(plan.row_tiles * plan.config.rows, 1000);
          EXPECT_GE(plan.config.head_size, head_size);
        }
      }
    }
  }
}

TEST(AttentionPick, OneQuerySharesItsKeysAmongHeadsAndProcessors) {
  Attention problem = attention_problem(DType::bf16, 32768, 128);
  problem.batch = 1;
  problem.queries = 1;
  const AttentionPlan plan = pick_attention(problem, h100(), "");
  EXPECT_EQ(plan.packed, problem.heads / problem.key_heads);
  EXPECT_GE(plan.splits * plan.slots * plan.config.cluster, h100().processors);
}

TEST(AttentionPick, OneQueryAgainstACacheIsOneLaunchThatLeavesRoomForOthers) {
  for (const int key_heads : {1, 2, 4, 8, 32}) {
    for (const int head_size : {64, 128}) {
      Attention problem = attention_problem(DType::f16, 131072, head_size);
      problem.batch = 1;
      problem.heads = 32;
      problem.key_heads = key_heads;
      problem.queries = 1;
      problem.key_lengths.data = &problem.keys;
      const AttentionPlan plan = pick_attention(problem, h100(), "");
      EXPECT_TRUE(plan.config.decodes());
      EXPECT_EQ(plan.splits, 1);
      EXPECT_LT(plan.shared_bytes, h100().shared_bytes / 2);
    }
  }
}

TEST(AttentionPick, PrecisionIsLoweredOnlyOnRequest) {
  Attention problem = attention_problem(DType::bf16, 4096, 128);
  EXPECT_FALSE(pick_attention(problem, h100(), "").config.eight_bit);
  problem.eight_bit = true;
  EXPECT_TRUE(pick_attention(problem, h100(), "").config.eight_bit);
}

TEST(AttentionPick, RefusesANameThatItWouldNotFollow) {
  const Attention problem = attention_problem(DType::bf16, 4096, 128);
  const std::string name = pick_attention(problem, h100(), "portable").name();
  EXPECT_EQ(pick_attention(problem, h100(), name).name(), name);
  EXPECT_THAT([&] { pick_attention(problem, h100(), "hopper 7x7"); },
              ThrowsMessage<Error>(HasSubstr("hopper 128x128")));
}

}  // namespace
}  // namespace tw::test
