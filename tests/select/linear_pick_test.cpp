#include "select/linear_pick.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/error.h"
#include "select/gpus.h"

namespace tw::test {
namespace {

using select::config_name;
using select::LinearShape;
using select::pick_linear;

TEST(LinearPick, EveryShapeGetsAKernelWhoseNamePicksItAgain) {
  constexpr std::array types = {"f32", "f16", "q4_0", "q8_0", "q2_k", "q6_k", "mxfp4"};
  std::mt19937 random(1);
  const auto size = [&](int most) {
    return 1 + static_cast<int>(random() % (1 << random() % most));
  };
  for (const select::GpuTarget& target : {h100(), a100(), rtx4090(), mi300x(), rx7900()}) {
    for (int round = 0; round < 2000; ++round) {
      const WeightType& type = weight_type_named(types.at(random() % types.size()));
      const int k = static_cast<int>(round_up(size(22), type.block_size));
      const LinearShape shape = {&type, size(16), size(22), k, random() % 2 == 0};
      const LinearConfig config = pick_linear(shape, target, "");
      const std::string name = config_name(config);
      ASSERT_EQ(config_name(pick_linear(shape, target, name)), name);
      if (config.loop != LinearLoop::matmul) {
        ASSERT_LE(select::shared_bytes(config, shape, target), target.shared_bytes) << name;
      }
    }
  }
}

TEST(LinearPick, NeighbouringLayersShareAProcessorButNeitherDoesWithItself) {
  constexpr int reserved = 1024;  // for each block, by the driver
  const int processor_bytes = h100().shared_bytes + reserved;
  for (const char* name : {"q4_0", "q4_k", "q6_k", "q8_0"}) {
    const LinearShape up = {&weight_type_named(name), 1, 28672, 4096, true};
    const LinearShape down = {up.type, 1, 4096, 14336, false};
    const auto bytes = [](const LinearShape& shape) {
      return select::shared_bytes(pick_linear(shape, h100(), ""), shape, h100()) + reserved;
    };
    EXPECT_LE(bytes(up) + bytes(down), processor_bytes) << name;
    EXPECT_GT(2 * bytes(down), processor_bytes) << name;
    EXPECT_GT(2 * 64 * thread_count(pick_linear(up, h100(), "")), 65536) << name;
  }
}

TEST(LinearPick, ANameThatCannotRunIsRefusedWithTheRule) {
  const LinearShape shape = {&weight_type_named("q4_0"), 16, 256, 256};
  const auto refuses = [&](const select::GpuTarget& target, const char* name, const char* rule) {
    EXPECT_THAT([&] { pick_linear(shape, target, name); },
                testing::ThrowsMessage<Error>(testing::HasSubstr(rule)));
  };
  refuses(a100(), "portable tiled", "only the hopper family");
  refuses(h100(), "hopper tiled cluster_k=4", "none of K");
  refuses(h100(), "hopper stream tile_m=9", "at most 8 rows");
  refuses(h100(), "hopper stream stages=30", "shared memory");
  refuses(h100(), "hopper tile_k=64", "a name among");
}

}  // namespace
}  // namespace tw::test
