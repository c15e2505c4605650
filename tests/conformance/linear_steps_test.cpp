// The steps that are fused before and after a linear layer's product.
#include "api/refusal.h"
#include "conformance/linear_suite.h"

namespace tw::test {
namespace {

TEST_P(LinearTypes, TheLayersOfALlamaBlock) {
  expect_right_for_any_m(
      {.n = 256, .norm = TW_NORM_RMS, .norm_weight = true, .bias = true, .rope = RopeCase{}});
  expect_right_for_any_m({.n = 74,
                          .norm = TW_NORM_RMS,
                          .norm_weight = true,
                          .activation = TW_ACTIVATION_SILU,
                          .is_gated = true});
  expect_right_for_any_m({.n = 37, .residual = Residual::in_place});
}

TEST_P(LinearSteps, EachNorm) {
  for (const tw_norm norm : {TW_NORM_RMS, TW_NORM_LAYER}) {
    for (int parts = 0; parts < 4; ++parts) {
      expect_right_for_any_m({.n = 19,
                              .k = 333,
                              .x_dtype = float_types[parts % 3],
                              .norm = norm,
                              .epsilon = parts * 0.25,
                              .norm_weight = parts % 2 == 1,
                              .norm_bias = parts >= 2});
    }
  }
}

// A variance taken as a mean square less a squared mean would lose all its digits.
TEST_P(LinearSteps, LayerNormWithALargeMean) {
  for (const int64_t m : few_and_many) {
    LinearTrial trial = make_trial({.m = m, .n = 19, .k = 512, .norm = TW_NORM_LAYER});
    change_elements(trial.operands[Role::x],
                    [](int64_t, int64_t, double value) { return 1000 + value; });
    expect_right(trial);
  }
}

TEST_P(LinearSteps, EachActivationWithAndWithoutAGate) {
  for (const tw_activation activation : {TW_ACTIVATION_NONE, TW_ACTIVATION_RELU, TW_ACTIVATION_GELU,
                                         TW_ACTIVATION_GELU_TANH, TW_ACTIVATION_SILU}) {
    for (const bool is_gated : {false, true}) {
      expect_right_for_any_m({.n = 38,
                              .weight_scale = 0.04,  // y is then about 3, where they differ
                              .x_is_exact = true,
                              .bias = true,
                              .activation = activation,
                              .is_gated = is_gated});
    }
  }
}

TEST_P(LinearSteps, ResidualComesAfterTheGate) {
  for (const Residual residual : {Residual::apart, Residual::in_place}) {
    for (const DType dtype : {DType::f32, DType::bf16}) {
      expect_right_for_any_m({.n = 134,
                              .k = 2048,
                              .out_dtype = dtype,
                              .activation = TW_ACTIVATION_SILU,
                              .is_gated = true,
                              .residual = residual});
    }
  }
}

TEST_P(LinearSteps, RopeWithEachDestinationPresentOrAbsent) {
  for (int present = 1; present < 8; ++present) {
    const int64_t query_heads = int64_t{3} * (present & 1);
    const RopeCase rope = {
        .head_size = 24, .key_heads = present & 2, .value_heads = (present & 4) / 2};
    expect_right_for_any_m(
        {.n = (query_heads + rope.key_heads + rope.value_heads) * 24, .bias = true, .rope = rope});
  }
}

TEST_P(LinearSteps, RopeOnPartOfAHead) {
  for (const int64_t frequencies : {0, 5, 16}) {
    expect_right_for_any_m(
        {.n = 256, .rope = RopeCase{.frequencies = frequencies, .magnitude = 1.25}});
  }
  expect_right_for_any_m({.n = 10, .rope = RopeCase{.head_size = 2}});
}

TEST_P(LinearSteps, RopeAtFarPositions) {
  const RopeCase rope = {.key_heads = 0, .value_heads = 0, .spare_places = 200'000};
  expect_right_for_any_m({.n = 64, .x_is_exact = true, .rope = rope});
}

TEST_P(LinearSteps, CachesOfAnyTypeAndLayout) {
  const std::vector<Layout> layouts = {{.interleaved = true},
                                       {.transposed = true, .offset = 1},
                                       {.padding = 1, .offset = 1, .reversed = tune::rows}};
  for (size_t index = 0; index < layouts.size(); ++index) {
    const RopeCase rope = {.head_size = 16,
                           .key_heads = 2,
                           .value_heads = 2,
                           .cache_dtype = float_types[index],
                           .cache = layouts[index]};
    expect_right_for_any_m({.n = 112,
                            .out_dtype = float_types[2 - index],
                            .out = layouts[index],
                            .vectors = unaligned,
                            .rope = rope});
  }
}

TEST_P(LinearSteps, APositionOutsideTheCachesIsReportedAndNotWritten) {
  const tw_context on_target = context();
  for (const int64_t m : few_and_many) {
    for (const int64_t position : {int64_t{-1}, m + 3, int64_t{INT32_MAX}}) {
      LinearTrial trial = make_trial({.m = m, .n = 192, .rope = RopeCase{.spare_places = 3}});
      const tw_tensor positions = trial.operands[Role::positions].on_host();
      const double valid = reference::load(positions, {1});
      reference::store(positions, {1}, static_cast<double>(position));
      trial.upload();
      const LinearCall call = trial.call();
      const tw_status status = tw_linear(&on_target, &call.args);
      EXPECT_TRUE(refused(status == TW_OK ? tw_synchronize(&on_target) : status, TW_ERROR_ARGUMENT,
                          "positions"));
      for (const Role role : {Role::k_cache, Role::v_cache}) {
        trial.operands[role].download();
        EXPECT_TRUE(trial.operands[role].gaps_hold_poison());
      }
      reference::store(positions, {1}, valid);
      expect_right(trial);
    }
  }
}

}  // namespace
}  // namespace tw::test
