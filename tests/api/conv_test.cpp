// Convolution's argument check, its description of an output, and the checker that tests rely on.
#include "api/refusal.h"
#include "core/device.h"
#include "tune/conv_trial.h"

namespace tw::test {
namespace {

using enum tune::ConvRole;
using tune::ConvCall;
using tune::ConvCase;
using tune::ConvTrial;
using tune::Sizes;

const tw_context context = tw_default_context(cpu_device);

void expect_refused(const tune::ConvOutputs& outputs, std::string_view cause,
                    const std::function<void(ConvCall&)>& spoil,
                    tw_status status = TW_ERROR_ARGUMENT) {
  const ConvTrial trial(cpu_device, {.padding = {1}, .bias = true});
  ConvCall call = trial.call();
  spoil(call);
  EXPECT_TRUE(refused(call.run(context, outputs), status, cause));
  EXPECT_TRUE(trial.is_unchanged_but_for({})) << cause;
}

TEST(ConvApi, RefusesBadOptionsBothWays) {
  for (const tune::ConvOutputs& outputs : {tune::ConvOutputs{out}, {d_x, d_weight}}) {
    const auto expect = [&](std::string_view cause, const std::function<void(ConvCall&)>& spoil) {
      expect_refused(outputs, cause, spoil);
    };
    expect("stride[1] is 0", [](ConvCall& call) { call.options.stride[1] = 0; });
    expect("dilation[0] is -1", [](ConvCall& call) { call.options.dilation[0] = -1; });
    expect("padding_before[0] is -1", [](ConvCall& call) { call.options.padding_before[0] = -1; });
    expect("padding_after[1] is",
           [](ConvCall& call) { call.options.padding_after[1] = INT64_MAX; });
    expect("groups is 0", [](ConvCall& call) { call.options.groups = 0; });
    expect("groups is 3", [](ConvCall& call) { call.options.groups = 3; });
    expect("expected 4 on axis 1", [](ConvCall& call) { call.options.groups = 2; });
    expect("the window's 13", [](ConvCall& call) { call.options.dilation[1] = 6; });
    expect("1, 2 or 3 more axes", [](ConvCall& call) { call[weight].rank = 3; });
    expect("weight.shape[2] is 0", [](ConvCall& call) { call[weight].shape[2] = 0; });
    expect("struct_size", [](ConvCall& call) { call.options.struct_size = 8; });
    expect("the positions of out", [](ConvCall& call) {
      call.options.padding_after[0] = call.options.padding_after[1] = 1 << 20;
    });
  }
}

TEST(ConvApi, RefusesTensorsThatDoNotFit) {
  const auto shorten = [](tune::ConvRole role) {
    return [role](ConvCall& call) { --call[role].shape[0]; };
  };
  expect_refused({out}, "out has shape", shorten(out));
  expect_refused({out}, "bias has shape", shorten(bias));
  expect_refused({d_x}, "d_out has shape", shorten(d_out));
  expect_refused({d_x, d_weight}, "d_weight has shape", shorten(d_weight));
  expect_refused({d_x, d_bias}, "d_bias has shape", shorten(d_bias));
  expect_refused({out}, "overlap", [](ConvCall& call) { call[out] = call[x]; });
  expect_refused({d_x}, "overlap", [](ConvCall& call) { call[d_x] = call[d_out]; });
  expect_refused(
      {out}, "weight has type", [](ConvCall& call) { call[weight].dtype = TW_BF16; },
      TW_ERROR_TYPE);
  expect_refused(
      {d_x}, "d_out has type", [](ConvCall& call) { call[d_out].dtype = TW_F16; }, TW_ERROR_TYPE);
}

Sizes output_strides(const ConvCase& problem) {
  const ConvTrial trial(cpu_device, problem);
  const ConvCall call = trial.call();
  const tw_conv_args args = call.forward();
  tw_tensor view = {};
  EXPECT_EQ(tw_conv_output(&args, &view), TW_OK);
  return {view.strides, view.strides + view.rank};
}

TEST(ConvApi, TheOutputHasItsChannelsLastIfAnInputDoes) {
  EXPECT_EQ(ConvCase({.size = {9, 8}, .stride = {2}}).out_shape(), Sizes({2, 8, 4, 3}));
  EXPECT_EQ(output_strides({}), Sizes({392, 49, 7, 1}));
  EXPECT_EQ(output_strides({.x = {.is_channels_last = true}}), Sizes({392, 1, 56, 8}));
  EXPECT_EQ(output_strides({.weight = {.is_channels_last = true}}), Sizes({392, 1, 56, 8}));
}

TEST(ConvCheck, ASlightlyWrongResultFails) {
  for (const tune::ConvRole output : {out, d_x, d_weight, d_bias}) {
    ConvTrial trial(cpu_device, {.bias = true});
    ASSERT_EQ(trial.call().run(context, {output}), TW_OK);
    EXPECT_TRUE(trial.check({output}, 1e6).passed());
    const tw_tensor result = trial[output].on_device();
    reference::store(result, {1}, reference::load(result, {1}) + 1e-3);
    EXPECT_FALSE(trial.check({output}, 1e6).passed()) << tune::role_name(output);
  }
}

}  // namespace
}  // namespace tw::test
