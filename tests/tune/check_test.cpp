// The checker's own check: the reference on known values, and faults that must not get past it.
#include <gtest/gtest.h>

#include <cmath>

#include "core/device.h"
#include "reference/activations.h"
#include "reference/matmul.h"
#include "tune/matmul_trial.h"

namespace tw::tune {
namespace {

using reference::load;
using reference::store;

const tw_context cpu = tw_default_context(cpu_device);

TEST(Reference, MatmulOfKnownValues) {
  std::array<float, 4> a = {1, 2, 3, -4};           // [2, 1, 2]: a batch of two rows
  std::array<float, 6> b = {1, 10, 100, 2, 20, 5};  // [2, 3]
  std::array<int8_t, 3> bias = {1, 2, 3};
  const tw_tensor a_view = dense_tensor(a.data(), DType::f32, cpu_device, Sizes{2, 1, 2});
  const tw_tensor b_view = dense_tensor(b.data(), DType::f32, cpu_device, Sizes{2, 3});
  const tw_tensor bias_view = dense_tensor(bias.data(), DType::i8, cpu_device, Sizes{3});
  tw_matmul_args args = tw_default_matmul_args(&a_view, &b_view, nullptr);
  args.alpha = 2;
  args.beta = -1;
  args.c = &bias_view;
  EXPECT_EQ(reference::matmul_element(args, {1, 0, 0}).value, 2 * 50 - 2);
  args.beta = 0;
  args.bias = &bias_view;
  const reference::MatmulElement element = reference::matmul_element(args, {2, 0, 1});
  EXPECT_EQ(element.value, 2 * 280 + 3);
  EXPECT_EQ(element.products.sum_of_magnitudes, 320);
}

TEST(Reference, ActivationsOfKnownValues) {
  EXPECT_EQ(reference::activate(TW_ACTIVATION_RELU, -1), 0);
  EXPECT_NEAR(reference::activate(TW_ACTIVATION_GELU, 1), 0.841344746, 1e-9);
  EXPECT_NEAR(reference::activate(TW_ACTIVATION_GELU_TANH, 1), 0.841191991, 1e-9);
  EXPECT_NEAR(reference::activate(TW_ACTIVATION_SILU, 1), 0.731058579, 1e-9);
}

TEST(Operand, LayoutsGiveTheirStrides) {
  const auto strides = [](const Layout& layout) {
    const tw_tensor view = Operand(cpu_device, DType::f16, Sizes{2, 3, 5}, layout).on_device();
    return Sizes(view.strides, view.strides + view.rank);
  };
  EXPECT_EQ(strides({}), (Sizes{15, 5, 1}));
  EXPECT_EQ(strides({.transposed = true}), (Sizes{15, 1, 3}));
  EXPECT_EQ(strides({.interleaved = true}), (Sizes{5, 10, 1}));
  EXPECT_EQ(strides({.step = 2, .padding = 1}), (Sizes{33, 11, 2}));
  EXPECT_EQ(strides({.alignment = 16}), (Sizes{24, 8, 1}));
  EXPECT_EQ(strides({.reversed = rows, .repeated = batches}), (Sizes{0, -5, 1}));
}

TEST(Operand, NormalValuesHaveMeanZeroAndDeviationOne) {
  constexpr int64_t count = 100'000;
  Operand operand(cpu_device, DType::f32, Sizes{count});
  operand.fill(Values::normal, 1);
  double sum = 0;
  double squares = 0;
  for (int64_t index = 0; index < count; ++index) {
    const double value = load(operand.on_host(), {index});
    sum += value;
    squares += value * value;
  }
  EXPECT_NEAR(sum / count, 0, 0.02);
  EXPECT_NEAR(squares / count, 1, 0.02);
}

TEST(Operand, EveryCopyIsUploaded) {
  Operand operand(cpu_device, DType::i8, Sizes{3, 5}, {.guarded = false}, 7);
  operand.fill(42);
  operand.upload();
  for (int copy = 0; copy < 7; ++copy) {
    EXPECT_EQ(load(operand.on_device(copy), {4, 2}), 42) << copy;
  }
}

TEST(Check, FindsADroppedProduct) {
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16, DType::i8}) {
    MatmulTrial trial(cpu, {.m = 4, .n = 4, .k = 4096, .dtype = dtype});
    MatmulCall call = trial.call();
    call.run(cpu);
    EXPECT_EQ(trial.check().failure, "");
    call.a.shape[1] = call.b.shape[0] = 4095;
    call.run(cpu);
    EXPECT_FALSE(trial.check().passed()) << info(dtype).name;
  }
}

TEST(Check, FindsASecondRounding) {
  MatmulTrial trial(cpu, {.m = 8, .n = 8, .k = 1024, .dtype = DType::bf16, .bias = Addend{{8}}});
  MatmulCall call = trial.call();
  call.bias.reset();
  call.run(cpu);
  for (int64_t ordinal = 0; ordinal < 64; ++ordinal) {
    const reference::Index index = reference::unravel(call.out, ordinal);
    store(call.out, index, load(call.out, index) + load(trial.bias.value().on_host(), index));
  }
  EXPECT_FALSE(trial.check().passed());
}

TEST(Check, FindsOperandsCutToTf32) {
  MatmulTrial trial(cpu, {.m = 8, .n = 8, .k = 256});
  const tw_tensor a = trial.a.on_device();
  for (int64_t ordinal = 0; ordinal < reference::element_count(a); ++ordinal) {
    const reference::Index index = reference::unravel(a, ordinal);
    store(a, index, widen<double>(narrow<F16>(load(a, index))));
  }
  trial.call().run(cpu);
  EXPECT_FALSE(trial.check().passed());
  EXPECT_FALSE(trial.inputs_are_unchanged());
}

TEST(Check, FindsAnIntegerThatIsOffByOne) {
  MatmulTrial trial(cpu, {.m = 3, .n = 5, .k = 100'000, .dtype = DType::i8});
  trial.call().run(cpu);
  store(trial.out.on_device(), {4, 1}, load(trial.out.on_device(), {4, 1}) + 1);
  EXPECT_TRUE(trial.check().failure.starts_with("out[1, 4] is "));
}

TEST(Check, FindsAStrayWrite) {
  for (const int64_t position : {-1, 1, 10, 11 * 3 + 9}) {
    MatmulTrial trial(cpu, {.m = 4, .n = 5, .k = 6, .out = {.step = 2, .padding = 1}});
    trial.call().run(cpu);
    static_cast<float*>(trial.out.on_device().data)[position] = 0;
    EXPECT_EQ(trial.check().failure, "memory next to out's elements was written") << position;
  }
}

TEST(Check, FindsOneUnwrittenElementThatNoSampleMeets) {
  for (const DType dtype : {DType::bf16, DType::i8}) {
    MatmulTrial trial(cpu, {.m = 500, .n = 500, .k = 2, .dtype = dtype});
    const MatmulCall call = trial.call();
    const double poison = load(call.out, {123, 234});
    call.run(cpu);
    store(call.out, {123, 234}, poison);
    EXPECT_TRUE(trial.check(1).failure.starts_with("out[234, 123] is "));
  }
}

}  // namespace
}  // namespace tw::tune
