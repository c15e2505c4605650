// Each form of the quantisers. rows_test.cpp takes them through all widths and layouts.
#include "conformance/targets.h"
#include "tune/row_trial.h"

namespace tw::test {
namespace {

using tune::QuantizingCase;
using tune::RowCase;

constexpr QuantizingCase mxfp6 = {.dtype = DType::e3m2, .group = 32, .scale_dtype = DType::e8m0};
constexpr QuantizingCase nvfp4 = {.dtype = DType::e2m1_x2,
                                  .group = 16,
                                  .scale_dtype = DType::e4m3,
                                  .tensor_scale = TW_TENSOR_SCALE_COMPUTED};

class QuantizerConformance : public TargetTest {
 protected:
  static void expect_right(RowCase problem, const QuantizingCase& quantizing) {
    problem.dtype = dtype();
    problem.quantizing = quantizing;
    SCOPED_TRACE(problem.label());
    tune::RowTrial trial(device(), problem);
    const tw_context on_target = context();
    tune::require_ok(trial.call()(&on_target));
    tune::require_ok(tw_synchronize(&on_target));
    const tune::Verdict verdict = trial.check(400);
    EXPECT_TRUE(verdict.passed()) << verdict.failure;
  }
};

TEST_P(QuantizerConformance, EachType) {
  using enum DType;
  for (const DType type : {i8, e4m3, e5m2, e4m3_fnuz, e5m2_fnuz, e2m3, e3m2, e2m1}) {
    expect_right({.op = "quantize", .shape = {3, 136}}, {.dtype = type});
  }
}

// A group is two lanes, part of a warp or many warps. The last one is cut short.
TEST_P(QuantizerConformance, EachGroupAfterEachStep) {
  for (const char* op : {"gate_quantize", "layer_norm_quantize"}) {
    for (const int group : {16, 128, 1024}) {
      const RowCase problem = {
          .op = op, .shape = {3, 2, 1160}, .residual = true, .modulation = {3, 1, 1160}};
      expect_right(problem, {.group = group});
    }
  }
  expect_right({.op = "rms_norm_quantize", .shape = {2, 40'008}}, mxfp6);
  expect_right({.op = "quantize", .shape = {2, 40'008}}, mxfp6);
}

// A GPU drops its tests of the row's end if a block's steps cover it exactly.
TEST_P(QuantizerConformance, RowsThatFillABlock) {
  expect_right({.op = "layer_norm_quantize", .shape = {2, 1024}, .bias = true}, {});
  expect_right({.op = "quantize", .shape = {2, 2048}}, nvfp4);
}

// With so many rows a GPU's lanes take four steps each, and share the work on the scales.
TEST_P(QuantizerConformance, ManyRowsOfSmallFloats) {
  expect_right({.op = "quantize", .shape = {320, 4096}}, nvfp4);
  expect_right({.op = "quantize", .shape = {320, 4096}}, mxfp6);
}

TEST_P(QuantizerConformance, PackedPairsInAnyLayout) {
  for (const tune::Layout& layout : {tune::Layout{}, unaligned}) {
    expect_right({.op = "rms_norm_quantize", .shape = {5, 104}, .layout = layout}, nvfp4);
  }
  expect_right({.op = "quantize", .shape = {5, 130}, .layout = {.transposed = true}},
               {.dtype = DType::e2m1_x2, .group = 128, .rounding = TW_SCALE_OCP});
}

TEST_P(QuantizerConformance, OneScaleForTheTensor) {
  for (const auto use :
       {TW_TENSOR_SCALE_GIVEN, TW_TENSOR_SCALE_INVERSE, TW_TENSOR_SCALE_COMPUTED}) {
    const QuantizingCase whole = {.scale_dtype = {}, .tensor_scale = use};
    expect_right({.op = "quantize", .shape = {3, 33'000}}, whole);
    expect_right({.op = "rms_norm_quantize", .shape = {9, 72}, .in_place = true, .residual = true},
                 whole);
  }
}

INSTANTIATE_TEST_SUITE_P(, QuantizerConformance,
                         testing::ValuesIn(all_targets({DType::f32, DType::bf16})),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace tw::test
