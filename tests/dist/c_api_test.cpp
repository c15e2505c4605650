// What only C callers can do with DiLoCo and the tiers. It needs no network.
#include <gtest/gtest.h>

#include "api/refusal.h"
#include "tilewright/diloco.h"
#include "tilewright/tiers.h"

namespace tw::test {
namespace {

constexpr tw_device cpu = {TW_CPU, 0};

TEST(DistApi, ARoundInTwoHalvesKeepsWhatMovedBetween) {
  tw_diloco_args args = tw_default_diloco_args();
  args.outer_optimizer = TW_OUTER_SGD;
  args.outer_lr = 0.5;
  tw_diloco* diloco = nullptr;
  ASSERT_EQ(tw_diloco_create(&args, &diloco), TW_OK);
  float weight = 1;
  const tw_tensor view = tw_dense_tensor(&weight, TW_F32, cpu, 0, nullptr);
  EXPECT_EQ(tw_diloco_set_parameter(diloco, "w", &view), TW_OK);
  EXPECT_TRUE(refused(tw_diloco_set_parameter(diloco, "w", &view), TW_ERROR_ARGUMENT, "two"));

  weight += 4;
  EXPECT_EQ(tw_diloco_begin_round(nullptr, diloco), TW_OK);
  weight += 10;
  EXPECT_EQ(tw_diloco_finish_round(nullptr, diloco), TW_OK);
  float shared = 0;
  EXPECT_EQ(tw_diloco_read_shared(diloco, "w", &shared, 1), TW_OK);
  EXPECT_EQ(shared, 3);
  EXPECT_EQ(weight, 13);

  EXPECT_TRUE(refused(tw_diloco_set_parameter(diloco, "v", &view), TW_ERROR_ARGUMENT, "is new"));
  EXPECT_TRUE(refused(tw_diloco_read_shared(diloco, "w", &shared, 2), TW_ERROR_ARGUMENT, "count"));
  EXPECT_TRUE(refused(tw_diloco_save(nullptr, diloco, nullptr), TW_ERROR_ARGUMENT, "path is null"));
  tw_diloco_destroy(diloco);
}

TEST(DistApi, AnAcquiredBufferStaysWhereItIs) {
  tw_tiers_args args = tw_default_tiers_args(cpu);
  args.capacity[TW_TIER_DEVICE] = 100;
  tw_tiers* tiers = nullptr;
  tw_tiered* held = nullptr;
  tw_tiered* other = nullptr;
  void* data = nullptr;
  ASSERT_EQ(tw_tiers_create(&args, &tiers), TW_OK);
  ASSERT_EQ(tw_tiered_create(tiers, 60, TW_HINT_ICE, &held), TW_OK);
  EXPECT_EQ(tw_tiered_acquire(held, &data), TW_OK);
  EXPECT_TRUE(refused(tw_tiered_move(held, TW_TIER_HOST), TW_ERROR_ARGUMENT, "is acquired"));
  EXPECT_TRUE(refused(tw_tiered_create(tiers, 60, TW_HINT_HOT, &other), TW_ERROR_MEMORY, "room"));

  EXPECT_EQ(tw_tiered_release(nullptr, held), TW_OK);
  EXPECT_TRUE(refused(tw_tiered_release(nullptr, held), TW_ERROR_ARGUMENT, "not acquired"));
  EXPECT_EQ(tw_tiered_create(tiers, 60, TW_HINT_HOT, &other), TW_OK);
  tw_tiers_destroy(tiers);
  int32_t tier = 0;
  EXPECT_EQ(tw_tiered_tier(held, &tier), TW_OK);
  EXPECT_EQ(tier, TW_TIER_HOST);
  tw_tiered_destroy(held);
  tw_tiered_destroy(other);
}

}  // namespace
}  // namespace tw::test
