// What the row ops refuse, and the values that their definitions single out.
#include <cmath>
#include <deque>
#include <vector>

#include "api/refusal.h"
#include "conformance/stretched.h"
#include "conformance/targets.h"
#include "reference/elements.h"

namespace tw::test {
namespace {

using tune::Operand;
using tune::Sizes;

class Rows : public TargetTest {
 protected:
  // Poison, unless there are values; the last of those repeats.
  const tw_tensor* make(const Sizes& shape, const std::vector<double>& values = {},
                        DType type = DType::f32) {
    Operand& operand = operands_.emplace_back(device(), type, shape);
    const tw_tensor host = operand.on_host();
    for (int64_t index = 0; !values.empty() && index < reference::element_count(host); ++index) {
      reference::store(host, reference::unravel(host, index),
                       values[std::min<size_t>(index, values.size() - 1)]);
    }
    operand.upload();
    return &views_.emplace_back(operand.on_device());
  }

  static std::vector<float> read(const tw_tensor* view) {
    std::vector<float> values(reference::element_count(*view));
    tune::copy_now(device(), values.data(), view->data, values.size() * sizeof(float));
    return values;
  }

  // The status of the call, or else of waiting for it.
  template <class Args>
  static tw_status run(tw_status (*op)(const tw_context*, const Args*), const Args& args) {
    const tw_context on_target = context();
    const tw_status status = op(&on_target, &args);
    return status != TW_OK ? status : tw_synchronize(&on_target);
  }

  template <class Args>
  void expect_refused(tw_status (*op)(const tw_context*, const Args*), const Args& args,
                      const char* cause, tw_status status = TW_ERROR_ARGUMENT) {
    EXPECT_TRUE(refused(run(op, args), status, cause));
    for (const Operand& operand : operands_) {
      EXPECT_TRUE(operand.matches_device()) << cause;
    }
  }

 private:
  std::deque<Operand> operands_;
  std::deque<tw_tensor> views_;
};

template <class Args, class Field, class Value>
Args with(Args args, Field Args::*field, Value value) {
  args.*field = value;
  return args;
}

TEST_P(Rows, NormsRefuse) {
  using Args = tw_norm_args;
  const Args good = tw_default_norm_args(make({2, 3, 4}, {1}), nullptr, make({2, 3, 4}), 1e-6);
  expect_refused(tw_rms_norm, with(good, &Args::x, make({})), "x is a scalar");
  expect_refused(tw_rms_norm, with(good, &Args::x, make({4}, {}, DType::i32)), "x has type i32",
                 TW_ERROR_TYPE);
  expect_refused(tw_rms_norm, with(good, &Args::out, nullptr), "out is null");
  expect_refused(tw_rms_norm, with(good, &Args::weight, make({3})), "[3]; expected [4]");
  expect_refused(tw_rms_norm, with(good, &Args::scale, make({2, 4})), "broadcasts to x's");
  expect_refused(tw_rms_norm, with(good, &Args::epsilon, -1), "epsilon is -1");
  expect_refused(tw_rms_norm, with(good, &Args::weight_offset, 1), "weight is missing");
  expect_refused(tw_layer_norm, with(good, &Args::residual, good.out), "out overlaps residual");
  expect_refused(tw_layer_norm, with(good, &Args::mean, make({2, 3})), "expected [2, 3, 1]");
  tw_tensor long_row = *make({1});
  long_row.shape[0] = int64_t{1} << 31;
  long_row.strides[0] = 0;
  expect_refused(tw_rms_norm, with(good, &Args::x, &long_row), "at most 2000000000 rows and");

  using Backward = tw_norm_backward_args;
  const Args scaled = with(good, &Args::scale, make({3, 4}));
  const Backward backward = {sizeof(Backward), &scaled, good.x, good.out, {}, {}, {}, {}, {}};
  expect_refused(tw_rms_norm_backward, with(backward, &Backward::d_weight, make({4})),
                 "d_weight is given without weight");
  expect_refused(tw_rms_norm_backward, with(backward, &Backward::d_scale, make({3, 4})),
                 "scale has shape [3, 4]; for its gradient");
}

TEST_P(Rows, RopeRefuses) {
  using Args = tw_rope_args;
  Args good = tw_default_rope_args(make({2, 3, 4}, {1}), nullptr);
  expect_refused(tw_rope, good, "neither of frequencies and cos");
  good.frequencies = make({2}, {1});
  expect_refused(tw_rope, good, "frequencies is given without positions");
  good.positions = make({3}, {1}, DType::i32);
  expect_refused(tw_rope, with(good, &Args::frequencies, make({3})), "at most 2 pairs");
  expect_refused(tw_rope, with(good, &Args::positions, make({2}, {1}, DType::i32)),
                 "broadcasts to the heads and tokens, [2, 3]");
  expect_refused(tw_rope, with(good, &Args::positions, make({3})), "expected i32 or i64",
                 TW_ERROR_TYPE);
  expect_refused(tw_rope, with(good, &Args::k_cache, make({2, 3, 4})), "without k");
  expect_refused(tw_rope, with(with(good, &Args::k, good.q), &Args::k_out, good.q), "overlaps");
}

TEST_P(Rows, APlaceOutsideTheCacheIsSkippedAndReported) {
  for (const double place : {-1.0, 2.0, 0x1p32}) {
    tw_rope_args args = tw_default_rope_args(nullptr, make({1, 2, 2}, {5}));
    args.frequencies = make({1}, {0});
    args.positions = make({2}, {1, place}, DType::i64);
    args.k_cache = make({1, 2, 2}, {0});
    EXPECT_TRUE(refused(run(tw_rope, args), TW_ERROR_ARGUMENT, "positions does not fit row 1"));
    EXPECT_EQ(read(args.k_cache), (std::vector<float>{0, 0, 5, 5}));
  }
}

TEST_P(Rows, APositionOutsideTheTablesIsSkippedAndReported) {
  tw_rope_args args = tw_default_rope_args(make({1, 2, 2}, {5}), nullptr);
  args.positions = make({2}, {1, 0}, DType::i32);
  args.cos = args.sin = make({1, 1}, {1});
  EXPECT_TRUE(refused(run(tw_rope, args), TW_ERROR_ARGUMENT, "a row that cos and sin have"));
  EXPECT_EQ(read(args.q), (std::vector<float>{5, 5, 0, 10}));
}

TEST_P(Rows, SoftmaxOfExtremeValues) {
  const tw_tensor* x = make({4, 2}, {-INFINITY, 3e38, -3e38, -3e38, NAN, 0, -INFINITY});
  ASSERT_EQ(run(tw_softmax, {sizeof(tw_softmax_args), x, x}), TW_OK);
  const std::vector<float> out = read(x);
  EXPECT_EQ(std::vector(out.begin(), out.begin() + 4), (std::vector<float>{0, 1, 0.5, 0.5}));
  EXPECT_TRUE(std::all_of(out.begin() + 4, out.end(), [](float y) { return std::isnan(y); }));
}

TEST_P(Rows, LayerNormOfALargeMeanAtOffsetsPast2To31) {
  const tw_tensor* x = make({2, 2}, {1e6, 1e6 + 2, 7, 7});
  const Stretched far(*x);
  ASSERT_EQ(run(tw_layer_norm, tw_default_norm_args(&far.view(), nullptr, &far.view(), 3)), TW_OK);
  far.copy_back();
  EXPECT_EQ(read(x), (std::vector<float>{-0.5, 0.5, 0, 0}));
}

TEST_P(Rows, CrossEntropyOfFarTargetsAndBadOnes) {
  const tw_cross_entropy_args args = {sizeof(args),
                                      make({4, 2}, {1000, 0, 0, -INFINITY, NAN}),
                                      make({4}, {1, 1, -100, 2}, DType::i64),
                                      -100,
                                      make({4}),
                                      make({4}),
                                      nullptr,
                                      make({4, 2})};
  EXPECT_TRUE(refused(run(tw_cross_entropy, args), TW_ERROR_ARGUMENT, "does not fit row 3"));
  EXPECT_EQ(read(args.losses), (std::vector<float>{1000, INFINITY, 0, 0}));
  EXPECT_TRUE(refused(run(tw_cross_entropy_backward, args), TW_ERROR_ARGUMENT, "row 3"));
  EXPECT_EQ(read(args.d_logits), (std::vector<float>{1, -1, 1, -1, 0, 0, 0, 0}));
}

TEST_P(Rows, AdamWStepsEachOfManyTensorsOnce) {
  std::vector<tw_adamw_tensors> tensors;
  for (int64_t index = 0; index < 70; ++index) {
    const Sizes shape = {index, 60};
    tensors.push_back(
        {make(shape, {5}), make(shape, {-2}), make(shape, {0}), make(shape, {0}), {}, {}});
  }
  tw_adamw_args args = {sizeof(args), tensors.data(), 70, 1, 1, 0.5, 0.75, 0, 0, nullptr, nullptr};
  expect_refused(tw_adamw, with(args, &tw_adamw_args::beta2, 1), "beta2 is 1");
  expect_refused(tw_adamw, with(args, &tw_adamw_args::step, 0), "step is 0");
  const std::array twice = {tensors[1], tensors[1]};
  expect_refused(tw_adamw,
                 with(with(args, &tw_adamw_args::tensors, twice.data()), &tw_adamw_args::count, 2),
                 "overlaps");
  ASSERT_EQ(run(tw_adamw, args), TW_OK);
  for (const tw_adamw_tensors& entry : tensors) {
    EXPECT_EQ(read(entry.parameter), std::vector<float>(entry.parameter->shape[0] * 60, 6));
  }
}

TEST_P(Rows, AdamWReadsItsStepAndRateFromMemory) {
  const Sizes shape = {3, 60};
  const tw_adamw_tensors entry = {make(shape, {5}), make(shape, {-2}), make(shape, {0}),
                                  make(shape, {0}), nullptr,           make({}, {1})};
  const tw_adamw_args args = {sizeof(args), &entry,       1, 1, 100, 0.5, 0, 0, 0.25,
                              nullptr,      make({}, {3})};
  ASSERT_EQ(run(tw_adamw, args), TW_OK);
  // At step 2 the corrected mean is -4 / 3, and the root is 2.
  EXPECT_FLOAT_EQ(read(entry.parameter).back(), 5 * 0.25F + 2);
}

TEST_P(Rows, GradientNormCountsEachOfManyTensorsOnce) {
  std::vector<const tw_tensor*> gradients(99, make({10, 10}, {1}));
  gradients.push_back(make({301, 100}, {-1}));
  const tw_gradient_norm_args args = {sizeof(args), gradients.data(), 100,
                                      50,           make({}, {0}),    make({}, {0})};
  expect_refused(tw_gradient_norm, with(args, &tw_gradient_norm_args::max_norm, 0),
                 "max_norm is 0");
  expect_refused(tw_gradient_norm, with(args, &tw_gradient_norm_args::scale, args.norm),
                 "overlaps");
  ASSERT_EQ(run(tw_gradient_norm, args), TW_OK);
  EXPECT_FLOAT_EQ(read(args.norm)[0], 200);
  EXPECT_FLOAT_EQ(read(args.scale)[0], 0.25);
}

INSTANTIATE_TEST_SUITE_P(, Rows, testing::ValuesIn(all_targets({DType::f32})),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace tw::test
