// The check of a linear layer fails a result that is slightly wrong.
#include <gmock/gmock.h>

#include <cmath>

#include "conformance/linear_suite.h"
#include "core/device.h"

namespace tw::test {
namespace {

const tw_context context = tw_default_context(cpu_device);

// Whether a layer passes whose call was spoilt by `change`.
bool passes(const LinearCase& problem, const std::function<void(LinearCall&)>& change) {
  LinearTrial trial(context, problem);
  LinearCall call = trial.call();
  change(call);
  call.run(context);
  return trial.check().passed();
}

double largest_difference(const std::vector<float>& first, const std::vector<float>& second) {
  double largest = 0;
  for (size_t index = 0; index < first.size(); ++index) {
    largest = std::max<double>(largest, std::abs(first[index] - second[index]));
  }
  return largest;
}

// Each byte of a block holds a level, a scale, an offset or a step.
TEST(LinearCheck, FindsOneWrongBitAnywhereInABlock) {
  for (const char* type : weight_type_names()) {
    LinearTrial trial(context, {.m = 8, .n = 1, .k = 256, .type = type, .x_is_exact = true});
    const std::vector<float> right = trial.weights.decoded_row(0);
    const int64_t block_bytes = trial.problem.weight_type().block_bytes;
    int64_t tried = 0;
    for (char& byte : trial.weights.row(0).first(block_bytes)) {
      const char right_byte = byte;
      byte = static_cast<char>(byte ^ 0x80);
      const double change = largest_difference(trial.weights.decoded_row(0), right);
      trial.pack(context);
      byte = right_byte;
      if (change > 0.02) {  // a third of a usual weight
        trial.call().run(context);
        EXPECT_FALSE(trial.check().passed()) << type << ", a weight off by " << change;
        ++tried;
      }
    }
    EXPECT_GE(tried, block_bytes / 4) << type;
  }
}

TEST(LinearCheck, FindsTwoWeightsThatChangedPlacesUnderARoundedX) {
  LinearTrial trial(context, {.m = 8, .n = 16, .k = 1152, .type = "q8_0"});
  const auto swap_in_each_row = [&] {
    for (int64_t row = 0; row < 16; ++row) {
      std::swap(trial.weights.row(row)[2], trial.weights.row(row)[3]);
    }
  };
  swap_in_each_row();
  trial.pack(context);
  swap_in_each_row();
  trial.call().run(context);
  EXPECT_THAT(trial.check().failure, testing::StartsWith("out: "));
}

TEST(LinearCheck, FindsAWrongStep) {
  const LinearCase normed = {.m = 4, .n = 32, .norm = TW_NORM_LAYER, .epsilon = 0.1};
  EXPECT_TRUE(passes(normed, [](LinearCall&) {}));
  EXPECT_FALSE(passes(normed, [](LinearCall& call) { call.args.epsilon = 0; }));
  EXPECT_FALSE(passes(normed, [](LinearCall& call) { call.args.norm = TW_NORM_RMS; }));
  EXPECT_FALSE(passes({.m = 4, .n = 32, .type = "f32", .activation = TW_ACTIVATION_GELU},
                      [](LinearCall& call) { call.args.activation = TW_ACTIVATION_GELU_TANH; }));
  const LinearCase turned = {.m = 4, .n = 192, .rope = RopeCase{}};
  EXPECT_TRUE(passes(turned, [](LinearCall&) {}));
  EXPECT_FALSE(passes(turned, [](LinearCall& call) { call.rope.magnitude = 1.05; }));
  EXPECT_FALSE(
      passes(turned, [](LinearCall& call) { std::swap(call.rope.k_cache, call.rope.v_cache); }));
}

TEST(LinearCheck, RandomWeightsHaveTheDeviationThatWasAskedFor) {
  for (const char* type : weight_type_names()) {
    const tune::RandomWeights weights(weight_type_named(type), 1, 16384, {0.02, 0}, 1);
    double squares = 0;
    for (const double weight : weights.decoded_row(0)) {
      squares += weight * weight;
    }
    EXPECT_NEAR(std::sqrt(squares / 16384), 0.02, 0.01) << type;
  }
}

}  // namespace
}  // namespace tw::test
