// Both of attention's forward loops on every instruction that this machine has.
#include "conformance/attention_suite.h"
#include "core/device.h"
#include "cpu/isa/ports.h"

namespace tw::test {
namespace {

class CpuAttentionLoop : public AttentionConformance {
 protected:
  void TearDown() override { tw_set_thread_count(0); }
};

std::vector<Target> loop_targets() {
  std::vector<Target> targets;
  for (const auto port : cpu::ports) {
    for (const cpu::Kernels& kernels : port()) {
      for (const char* loop : {" tiled", " stream"}) {
        if (kernels.is_available() && kernels.softmax != nullptr) {
          targets.push_back({cpu_device, std::string(kernels.name) + loop, kernels.dtype});
        }
      }
    }
  }
  return targets;
}

INSTANTIATE_TEST_SUITE_P(, CpuAttentionLoop, testing::ValuesIn(loop_targets()), TargetName());

TEST_P(CpuAttentionLoop, EveryShapeOfTile) {
  for (const int64_t heads : {1, 2, 3, 4, 7, 16}) {
    for (const int64_t size : {5, 64, 81}) {
      expect_right({.heads = heads, .key_heads = 1, .keys = 290 + heads, .head_size = size});
      EXPECT_EQ(tw_last_kernel(), GetParam().family);
    }
  }
}

TEST_P(CpuAttentionLoop, ForwardBitsDoNotDependOnTheThreads) {
  for (const int64_t queries : {1, 300}) {
    AttentionTrial trial = make_trial({.heads = 2,
                                       .key_heads = 1,
                                       .queries = queries,
                                       .keys = 3100 / queries + 290,
                                       .causal = true});
    ASSERT_EQ(tw_set_thread_count(1), TW_OK);
    expect_right(trial);
    for (const int32_t count : {2, 5}) {
      ASSERT_EQ(tw_set_thread_count(count), TW_OK);
      run(trial.call());
      EXPECT_TRUE(trial.matches_device()) << count << " threads: " << trial.description();
    }
  }
}

// A mask that hides whole granules of keys shortens the runs, and must hide no more than it says.
TEST_P(CpuAttentionLoop, MaskThatLeavesOneKeyOfAGranule) {
  constexpr int64_t queries = 12;
  constexpr int64_t keys = 300;
  AttentionTrial trial =
      make_trial({.queries = queries, .keys = keys, .backward = true, .mask = Mask{}});
  auto* mask = static_cast<uint8_t*>(trial.call_on_host()["mask"].data);
  std::fill_n(mask, queries * keys, 0);
  for (int64_t query = 1; query < queries; ++query) {
    mask[query * keys + query * 27] = 1;
    mask[query * keys + 15] = 1;
  }
  trial.upload();
  expect_right(trial);
}

}  // namespace
}  // namespace tw::test
