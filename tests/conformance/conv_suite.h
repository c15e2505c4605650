// What convolution's conformance tests share.
#pragma once

#include "conformance/targets.h"
#include "tune/conv_trial.h"

namespace tw::test {

using tune::ConvCall;
using tune::ConvCase;
using tune::ConvLayout;
using tune::ConvOutputs;
using tune::ConvRole;
using tune::ConvTrial;

inline constexpr ConvLayout channels_first = {};
inline constexpr ConvLayout channels_last = {.is_channels_last = true};

// The outputs of the forward call, and of the backward one.
const std::vector<ConvOutputs>& both_conv_calls();

class ConvConformance : public TargetTest {
 protected:
  // `problem` in the target's type.
  static ConvTrial make_trial(ConvCase problem);

  // Runs the call and waits for it.
  static void run(const ConvCall& call, const ConvOutputs& outputs);

  // Checks the outputs of a call that has finished, and that all else is as it was.
  static void expect_right_result(ConvTrial& trial, const ConvOutputs& outputs);

  // Forward and backward.
  static void expect_right(const ConvCase& problem);
  static void expect_right_in_both_layouts(const ConvCase& problem);
};

}  // namespace tw::test
