#include "select/conv_pick.h"

#include <gtest/gtest.h>

#include "select/gpus.h"

namespace tw::test {
namespace {

constexpr select::ConvShape large = {
    .places = 200704, .taps = 9, .groups = 1, .channels = 256, .filters = 256, .suits_tma = true};

MainLoop loop_for(const select::ConvShape& shape, std::string_view kernel = "") {
  return select::pick_conv(shape, h100(), kernel).gemm.config.loop;
}

TEST(ConvPick, HopperServesWhatTmaCanLoad) {
  EXPECT_EQ(loop_for(large), MainLoop::hopper);
  EXPECT_EQ(loop_for(large, "portable"), MainLoop::portable);
  std::array<select::ConvShape, 4> others = {large, large, large, large};
  others[0].channels = 3;
  others[1].dtype = DType::f32;
  others[2].suits_tma = false;
  others[3].groups = 2;
  others[3].channels = 96;
  for (const select::ConvShape& shape : others) {
    EXPECT_EQ(loop_for(shape, "hopper"), MainLoop::portable);
  }
}

TEST(ConvPick, SlicesALongSumWithFewOutputs) {
  select::ConvShape shape = large;
  EXPECT_EQ(select::pick_conv(shape, h100(), "").gemm.config.slices, 1);
  shape.places = 49;
  EXPECT_GT(select::pick_conv(shape, h100(), "portable").gemm.config.slices, 1);
  shape = large;
  shape.is_weight_gradient = true;
  shape.out_dtype = DType::f32;
  EXPECT_GT(select::pick_conv(shape, h100(), "").gemm.config.slices, 1);
}

TEST(ConvPick, TmaTakesLessPaddingInThreeDimensions) {
  Conv problem;
  problem.input = problem.output = {2, 1, 50, 50};
  problem.taps = {1, 1, 3, 3};
  problem.dilation = {1, 1, 20, 20};
  problem.padding = {0, 0, 20, 20};
  const select::WindowBounds flat(problem);
  EXPECT_TRUE(flat.suits_tma);
  EXPECT_EQ(flat.lower, ConvSizes({0, 0, -20, -20}));
  EXPECT_EQ(flat.upper, flat.lower);
  problem.input[1] = problem.output[1] = 2;
  EXPECT_FALSE(select::WindowBounds(problem).suits_tma);
}

}  // namespace
}  // namespace tw::test
