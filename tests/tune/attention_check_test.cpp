// Attention's reference is right, and its check finds a result that is slightly wrong.
#include "tune/attention_check.h"

#include <gmock/gmock.h>

#include "core/device.h"
#include "reference/attention.h"

namespace tw::test {
namespace {

using reference::HeadGroup;
using reference::Index;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using tune::AttentionCall;
using tune::AttentionTrial;

const tw_context cpu = tw_default_context(cpu_device);

// The first query stands at the second key. It scores log(3) + 0.5 - 0.5 against 0.
TEST(AttentionReference, AgreesWithArithmeticByHand) {
  AttentionTrial trial(cpu_device, {.queries = 2,
                                    .keys = 3,
                                    .head_size = 1,
                                    .scale = std::log(3.0),
                                    .causal = true,
                                    .mask = tune::Mask{DType::f32, tune::rows},
                                    .alibi = tune::Sizes{1}});
  const auto set = [&](const char* name, int axis, const std::vector<double>& values) {
    for (Index index = {}; index[axis] < std::ssize(values); ++index[axis]) {
      reference::store(trial[name].on_host(), index, values[index[axis]]);
    }
  };
  set("q", 1, {1, 1});
  set("k", 1, {1, 0, 9});
  set("v", 1, {4, 8, 99});
  set("mask", 0, {0.5, 0, 0});
  set("alibi_slopes", 0, {0.5});
  const AttentionCall call = trial.call_on_host();
  const HeadGroup group(call.args, 0, 0);
  const reference::Softmax first = group.out(0, 0);
  EXPECT_THAT(reference::add_up(first.terms, 1), ElementsAre(DoubleNear(5, 1e-12)));
  EXPECT_NEAR(first.lse, std::log(4.0), 1e-12);
}

// The sum of out * d_out and lse * d_lse, for one group of heads. It also stores out and lse.
double loss(const AttentionCall& call) {
  const HeadGroup group(call.args, 0, 0);
  const tw_tensor& out = *call.args.out;
  double sum = 0;
  for (int64_t head = 0; head < out.shape[1]; ++head) {
    for (int64_t query = 0; query < out.shape[2]; ++query) {
      const reference::Softmax softmax = group.out(head, query);
      reference::store(*call.args.lse, {query, head}, softmax.lse);
      sum += softmax.lse * reference::load(*call.backward.d_lse, {query, head});
      Index index = {0, query, head};
      for (const double value : reference::add_up(softmax.terms, out.shape[3])) {
        reference::store(out, index, value);
        sum += value * reference::load(*call.backward.d_out, index);
        ++index[0];
      }
    }
  }
  return sum;
}

TEST(AttentionReference, GradientsAreTheSlopesOfTheForwardPass) {
  AttentionTrial trial(cpu_device, {.heads = 2,
                                    .key_heads = 1,
                                    .queries = 6,
                                    .keys = 9,
                                    .head_size = 4,
                                    .backward = true,
                                    .d_lse = true,
                                    .causal = true,
                                    .soft_cap = 1.5,
                                    .alibi = tune::Sizes{2},
                                    .dropout = 0.3});
  AttentionCall call = trial.call_on_host();
  const auto slope = [&](const char* name, const Index& index) {
    const double middle = reference::load(call[name], index);
    const auto point = [&](double step) {
      reference::store(call[name], index, middle + step);
      return std::pair{reference::load(call[name], index), loss(call)};
    };
    const auto [left, below] = point(-1e-4);
    const auto [right, above] = point(1e-4);
    point(0);
    return (above - below) / (right - left);
  };
  loss(call);
  const HeadGroup group(call.args, 0, 0, &call.backward);
  for (int64_t row = 0; row < 6; ++row) {
    EXPECT_NEAR(reference::add_up(group.d_q(1, row), 4)[2], slope("q", {2, row, 1}), 1e-5);
    EXPECT_NEAR(reference::add_up(group.d_k(row), 4)[1], slope("k", {1, row}), 1e-5);
    EXPECT_NEAR(reference::add_up(group.d_v(row), 4)[3], slope("v", {3, row}), 1e-5);
  }
}

// Without lse, which would give it away sooner.
TEST(AttentionCheck, FindsOneKeyTooManyOrTooFewAmongAThousand) {
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
    for (const int64_t window : {999, 1000, 1001}) {
      AttentionTrial trial(cpu_device, {.queries = 30,
                                        .keys = 1100,
                                        .dtype = dtype,
                                        .lse = false,
                                        .causal = true,
                                        .window_left = 1000});
      AttentionCall call = trial.call();
      call.args.window_left = window;
      call.run(cpu);
      EXPECT_EQ(trial.check().passed(), window == 1000) << info(dtype).name << ' ' << window;
    }
  }
}

TEST(AttentionCheck, FindsAFaultOfTheBackwardPassAlone) {
  AttentionTrial trial(
      cpu_device,
      {.queries = 300, .keys = 300, .dtype = DType::bf16, .backward = true, .window_left = 200});
  AttentionCall call = trial.call();
  call.run_forward(cpu);
  call.args.window_left = 199;
  call.run_backward(cpu);
  EXPECT_THAT(trial.check().failure, HasSubstr("d_q["));
}

TEST(AttentionCheck, FindsARowLeftUnwrittenOutsideTheSample) {
  AttentionTrial trial(cpu_device, {.heads = 4, .queries = 500, .keys = 20});
  AttentionCall call = trial.call();
  call.run(cpu);
  reference::store(call["lse"], {123, 2}, NAN);
  EXPECT_THAT(trial.check(0).failure, HasSubstr("lse[0, 2, 123]"));
}

TEST(AttentionCheck, BoundsTheNormOfAnEightBitError) {
  for (const double error : {0.035, 0.045}) {
    AttentionTrial trial(cpu_device, {.heads = 8, .queries = 25, .keys = 200, .eight_bit = true});
    AttentionCall call = trial.call();
    call.args.precision = TW_PRECISION_FULL;
    call.run(cpu);
    for (int64_t element = 0; element < 200 * 64; ++element) {
      const Index index = reference::unravel(call["out"], element);
      reference::store(call["out"], index, (1 + error) * reference::load(call["out"], index));
    }
    EXPECT_EQ(trial.check().passed(), error < tune::eight_bit_error);
  }
}

}  // namespace
}  // namespace tw::test
