// What a convolution computes: sizes, options, layouts and values.
#include <cmath>

#include "conformance/conv_suite.h"

namespace tw::test {
namespace {

using tune::Sizes;

// The simulator runs this one.
TEST_P(ConvConformance, Sample) {
  expect_right({.filters = 24, .size = {6, 7}, .stride = {1, 2}, .padding = {1}, .bias = true});
  expect_right(ConvCase{.padding = {1}, .groups = 8, .bias = true}.laid_out(channels_last));
}

TEST_P(ConvConformance, OneTwoAndThreeAxes) {
  for (const Sizes& size : {Sizes{111}, {13, 11}, {4, 5, 8}}) {
    expect_right_in_both_layouts(
        {.channels = 64, .filters = 72, .size = size, .padding = {1}, .bias = true});
  }
}

TEST_P(ConvConformance, StridesPaddingAndDilation) {
  const std::vector<ConvCase> cases = {
      {.size = {12, 13}, .stride = {2}, .padding = {1}},
      {.size = {12, 13}, .taps = {1}, .stride = {2}},
      {.size = {14, 9}, .taps = {2, 4}, .stride = {4, 2}, .padding = {0, 3}, .dilation = {2, 2}},
      {.size = {9, 9}, .taps = {4, 2}, .padding = {1, 0}, .padding_after = {2, 1}},
      {.size = {3, 4}, .padding = {5}},
      {.size = {8, 12}, .taps = {4}, .stride = {4}},
      {.size = {40}, .stride = {9}, .padding = {300}, .dilation = {300}},
      {.size = {3, 6, 7},
       .taps = {3, 2, 3},
       .stride = {1, 2, 3},
       .padding = {2, 0, 1},
       .padding_after = {0, 0, 1},
       .dilation = {1, 2, 1}}};
  for (ConvCase problem : cases) {
    problem.channels = 48;
    problem.filters = 40;
    expect_right_in_both_layouts(problem);
  }
}

TEST_P(ConvConformance, Groups) {
  for (const auto [channels, filters, groups] :
       {std::array{128, 128, 2}, {12, 18, 3}, {5, 10, 5}, {10, 5, 5}, {32, 64, 4}}) {
    expect_right_in_both_layouts(
        {.channels = channels, .filters = filters, .padding = {1}, .groups = groups, .bias = true});
  }
}

TEST_P(ConvConformance, Depthwise) {
  for (const int64_t channels : {1, 40, 111}) {
    ConvCase problem = {.channels = channels,
                        .filters = channels,
                        .size = {19, 17},
                        .padding = {1},
                        .groups = channels,
                        .bias = true};
    expect_right_in_both_layouts(problem);
    problem.taps = {2, 5};
    problem.stride = {2};
    expect_right_in_both_layouts(problem);
  }
}

// A GPU's thread goes down the height, or along the width of an image that is too low.
TEST_P(ConvConformance, DepthwiseWindowsOfEachKind) {
  const std::vector<ConvCase> cases = {
      {.size = {21, 9}, .taps = {7}, .stride = {2}, .padding = {3}},
      {.size = {20, 9}, .taps = {9, 2}, .padding = {4, 0}},
      {.size = {25, 8}, .stride = {3, 1}, .padding = {2}, .dilation = {1, 2}},
      {.size = {14, 6}, .padding = {2}, .dilation = {2, 1}},
      {.size = {45}, .taps = {4}, .padding = {3}, .padding_after = {0}},
      {.size = {3, 4, 19}, .taps = {2, 3, 5}, .stride = {1, 1, 2}}};
  for (ConvCase problem : cases) {
    problem.channels = problem.filters = problem.groups = 24;
    problem.bias = true;
    expect_right_in_both_layouts(problem);
  }
}

TEST_P(ConvConformance, Pointwise) {
  for (const Sizes& size : {Sizes{1}, {7, 7}, {12, 12}}) {
    expect_right_in_both_layouts(
        {.channels = 48, .filters = 80, .size = size, .taps = {1}, .groups = 2, .bias = true});
  }
}

// On a GPU, the weight gradient of each image is then a matmul.
TEST_P(ConvConformance, PointwiseOnManyImages) {
  for (const Sizes& size : {Sizes{12, 12}, {131}}) {
    expect_right_in_both_layouts({.batch = 16,
                                  .channels = 24,
                                  .filters = 38,
                                  .size = size,
                                  .taps = {1},
                                  .groups = 2,
                                  .bias = true});
  }
}

TEST_P(ConvConformance, ManyBlocksAndDeepFilters) {
  expect_right_in_both_layouts({.batch = 5, .channels = 16, .size = {40, 24}, .padding = {1}});
  expect_right_in_both_layouts({.channels = 200, .filters = 136, .size = {7, 7}, .padding = {1}});
  expect_right_in_both_layouts({.batch = 1, .channels = 3, .size = {3001}, .taps = {70}});
  expect_right_in_both_layouts(
      {.channels = 3, .filters = 64, .size = {32, 32}, .taps = {7}, .stride = {2}, .padding = {3}});
}

// A GPU splits the sums, and adds the bias afterwards.
TEST_P(ConvConformance, FewPlacesAndManyChannels) {
  expect_right_in_both_layouts({.batch = 1,
                                .channels = 512,
                                .filters = 22,
                                .size = {6, 6},
                                .taps = {5},
                                .groups = 2,
                                .bias = true});
}

// Enough of them for the high tiles that a GPU has for few filters.
TEST_P(ConvConformance, ManyPlaces) {
  expect_right({.batch = 3, .channels = 32, .size = {108, 110}, .taps = {2}, .bias = true});
}

TEST_P(ConvConformance, SizesOfZeroAndOne) {
  expect_right({.batch = 0, .bias = true});
  expect_right({.channels = 0, .bias = true});
  expect_right({.channels = 0});
  expect_right({.filters = 0, .bias = true});
  expect_right({.batch = 1, .channels = 1, .filters = 1, .size = {1}, .taps = {1}});
  expect_right({.size = {3, 3}});
  expect_right({.size = {9, 1}, .taps = {3, 1}});
}

TEST_P(ConvConformance, AnyStrides) {
  const std::array<tune::Layout, 5> layouts = {
      unaligned, {.transposed = true}, {.step = 2}, {.reversed = 0b1111}, {.repeated = 0b0101}};
  for (const tune::Layout& layout : layouts) {
    for (const bool is_last : {false, true}) {
      for (const int64_t groups : {1, 40}) {
        const ConvCase problem = {
            .channels = 40, .filters = 40, .size = {5, 8}, .groups = groups, .bias = true};
        expect_right(problem.laid_out({is_last, layout}));
      }
    }
  }
}

TEST_P(ConvConformance, OutputsOfAnotherType) {
  for (const int64_t groups : {1, 64}) {
    expect_right_in_both_layouts({.channels = 64,
                                  .filters = 64,
                                  .groups = groups,
                                  .bias = true,
                                  .out_dtype = dtype() == DType::f32 ? DType::bf16 : DType::f32});
  }
}

// Such sums are exact in any order, so one missing or repeated term shows.
TEST_P(ConvConformance, LongSumsOfSmallIntegers) {
  expect_right({.batch = 3,
                .channels = 40,
                .size = {50, 51},
                .padding = {1},
                .out_dtype = DType::f32,
                .values = tune::Values::small_integers});
}

TEST_P(ConvConformance, NanStaysInItsWindowsAndItsGroup) {
  for (const int64_t groups : {2, 80}) {
    ConvTrial trial = make_trial(
        ConvCase{.channels = 80, .filters = 80, .size = {5, 5}, .groups = groups}.laid_out(
            channels_last));
    reference::store(trial[ConvRole::x].on_host(), {40, 0, 0, 1}, NAN);
    trial.reset();
    run(trial.call(), {ConvRole::out});
    expect_right_result(trial, {ConvRole::out});
  }
}

TEST_P(ConvConformance, EachGradientAlone) {
  ConvTrial trial = make_trial({.stride = {2}, .bias = true});
  for (const ConvRole gradient : both_conv_calls().back()) {
    run(trial.call(), {gradient});
    expect_right_result(trial, {gradient});
  }
}

ConvCase random_case(tune::Random& random) {
  const auto layout = [&] {
    return ConvLayout{random.one_in(2), random.one_in(4) ? unaligned : tune::Layout{}};
  };
  const int64_t groups = random.one_in(3) ? random.between(2, 4) : 1;
  ConvCase problem = {.batch = random.between(1, 3),
                      .channels = groups * random.between(1, 70 / groups),
                      .filters = groups * random.between(1, 70 / groups),
                      .size = {},
                      .taps = {},
                      .stride = {},
                      .padding = {},
                      .dilation = {},
                      .groups = groups,
                      .bias = random.one_in(2),
                      .x = layout(),
                      .weight = layout(),
                      .out = layout()};
  const int64_t axes = random.between(1, 3);
  for (int64_t axis = 0; axis < axes; ++axis) {
    problem.taps.push_back(random.between(1, 5 - axes));
    problem.stride.push_back(random.between(1, 3));
    problem.dilation.push_back(random.between(1, 3));
    problem.padding.push_back(random.between(0, 3));
    problem.padding_after.push_back(random.between(0, 3));
    problem.size.push_back((problem.taps.back() - 1) * problem.dilation.back() +
                           random.between(1, 18 / axes));
  }
  return problem;
}

TEST_P(ConvConformance, RandomCases) {
  tune::Random random(static_cast<uint64_t>(dtype()));
  for (int round = 0; round < 24; ++round) {
    expect_right(random_case(random));
  }
}

}  // namespace
}  // namespace tw::test
