// The linear layer's C functions: what they refuse. Results are the conformance suite's.
#include <gtest/gtest.h>

#include <cmath>

#include "api/refusal.h"
#include "core/device.h"
#include "tune/linear_trial.h"

namespace tw::test {
namespace {

using tune::LinearCall;
using tune::LinearCase;
using tune::Role;

const tw_context cpu = tw_default_context(cpu_device);

LinearCase gated_layer() {
  return {.m = 3,
          .n = 8,
          .k = 32,
          .norm = TW_NORM_LAYER,
          .norm_weight = true,
          .norm_bias = true,
          .bias = true,
          .is_gated = true,
          .residual = tune::Residual::apart};
}

LinearCase rope_layer() {
  return {.m = 3, .n = 16, .k = 32, .rope = tune::RopeCase{.head_size = 4}};
}

using Change = std::function<void(LinearCall&)>;

// Spoils a valid call, and expects it to be refused with nothing written.
void expect_refused(const LinearCase& problem, std::string_view cause, const Change& change,
                    tw_status status = TW_ERROR_ARGUMENT) {
  const tune::LinearTrial trial(cpu, problem);
  LinearCall call = trial.call();
  change(call);
  EXPECT_TRUE(refused(tw_linear(nullptr, &call.args), status, cause));
  EXPECT_TRUE(trial.outputs_are_unchanged()) << cause;
}

TEST(LinearArguments, TheUnspoiltCallsAreTakenEvenWithNoContext) {
  for (const LinearCase& problem : {gated_layer(), rope_layer()}) {
    tune::LinearTrial trial(cpu, problem);
    const LinearCall call = trial.call();
    ASSERT_EQ(tw_linear(nullptr, &call.args), TW_OK) << tw_last_error();
    EXPECT_EQ(trial.check().failure, "");
    tw_tensor out = {};
    ASSERT_EQ(tw_linear_output(&call.args, &out), TW_OK);
    EXPECT_EQ(shape_text({out.shape, static_cast<size_t>(out.rank)}),
              problem.rope ? "[3, 8]" : "[3, 4]");
  }
}

TEST(LinearArguments, Options) {
  const std::vector<std::pair<const char*, Change>> spoilt = {
      {"args.struct_size", [](LinearCall& call) { call.args.struct_size = 8; }},
      {"weights is null", [](LinearCall& call) { call.args.weights = nullptr; }},
      {"x is null", [](LinearCall& call) { call.args.x = nullptr; }},
      {"out is null", [](LinearCall& call) { call.args.out = nullptr; }},
      {"norm is 3", [](LinearCall& call) { call.args.norm = 3; }},
      {"norm_weight is given with no norm", [](LinearCall& call) { call.args.norm = 0; }},
      {"epsilon is -1", [](LinearCall& call) { call.args.epsilon = -1; }},
      {"epsilon is nan", [](LinearCall& call) { call.args.epsilon = NAN; }},
      {"activation is 9", [](LinearCall& call) { call.args.activation = 9; }},
      {"rope is given with a gate", [](LinearCall& call) { call.args.rope = &call.rope; }}};
  for (const auto& [cause, change] : spoilt) {
    expect_refused(gated_layer(), cause, change);
  }
  expect_refused({.n = 7, .k = 32}, "weights has 7 rows; expected an even number",
                 [](LinearCall& call) { call.args.is_gated = 1; });
}

TEST(LinearArguments, EachTensorsShapeTypeAndDevice) {
  const std::vector<std::pair<Role, std::string>> tensors = {{Role::x, "x"},
                                                             {Role::norm_weight, "norm_weight"},
                                                             {Role::norm_bias, "norm_bias"},
                                                             {Role::bias, "bias"},
                                                             {Role::residual, "residual"},
                                                             {Role::out, "out"},
                                                             {Role::positions, "positions"},
                                                             {Role::frequencies, "frequencies"},
                                                             {Role::k_cache, "k_cache"},
                                                             {Role::v_cache, "v_cache"}};
  for (const auto& tensor : tensors) {
    const Role role = tensor.first;
    const std::string& name = tensor.second;
    const bool is_of_rope = role >= Role::positions && role != Role::out;
    const LinearCase problem = is_of_rope ? rope_layer() : gated_layer();
    const auto view = [role](LinearCall& call) { return &call.views[role]; };
    expect_refused(problem, name + " has shape", [&](LinearCall& call) {
      view(call)->shape[view(call)->rank - 1] += role == Role::frequencies ? 1 : -1;
    });
    expect_refused(problem, name + " has shape", [&](LinearCall& call) { view(call)->rank = 0; });
    expect_refused(problem, name + " is on cuda:0",
                   [&](LinearCall& call) { view(call)->device.kind = TW_CUDA; });
    expect_refused(
        problem, name + " has type i8", [&](LinearCall& call) { view(call)->dtype = TW_I8; },
        TW_ERROR_TYPE);
    if (tune::LinearTrial(cpu, problem).call().views[role].rank == 1) {
      expect_refused(problem, name + " has a stride of 0",
                     [&](LinearCall& call) { view(call)->strides[0] = 0; });
    }
  }
  expect_refused(gated_layer(), "a first size of at most 16777216",
                 [](LinearCall& call) { call.views[Role::x].shape[0] = TW_MAX_LINEAR_SIZE + 1; });
}

TEST(LinearArguments, Overlap) {
  const auto expect_apart = [](const LinearCase& problem, Role output, Role input,
                               const char* cause) {
    expect_refused(problem, cause, [&](LinearCall& call) {
      call.views[output].data = static_cast<float*>(call.views[input].data) + 1;
    });
  };
  expect_apart(gated_layer(), Role::out, Role::x, "out overlaps x");
  expect_apart(gated_layer(), Role::out, Role::residual, "out overlaps residual");
  expect_apart(gated_layer(), Role::out, Role::bias, "out overlaps bias");
  expect_apart(rope_layer(), Role::k_cache, Role::out, "out overlaps k_cache");
  expect_apart(rope_layer(), Role::v_cache, Role::k_cache, "k_cache overlaps v_cache");
  expect_apart(rope_layer(), Role::v_cache, Role::positions, "v_cache overlaps positions");
  expect_refused(gated_layer(), "out overlaps itself",
                 [](LinearCall& call) { call.views[Role::out].strides[0] = 0; });
}

TEST(LinearArguments, Rope) {
  const std::vector<std::pair<const char*, Change>> spoilt = {
      {"head_size is 0", [](LinearCall& call) { call.rope.head_size = 0; }},
      {"head_size is 6", [](LinearCall& call) { call.rope.head_size = 6; }},
      {"magnitude is 0", [](LinearCall& call) { call.rope.magnitude = 0; }},
      {"positions is null", [](LinearCall& call) { call.rope.positions = nullptr; }},
      {"frequencies is null", [](LinearCall& call) { call.rope.frequencies = nullptr; }},
      {"out is null", [](LinearCall& call) { call.args.out = nullptr; }},
      {"expected [3, 12]", [](LinearCall& call) { call.rope.v_cache = nullptr; }},
      {"the caches take 20 columns",
       [](LinearCall& call) { call.views[Role::k_cache].shape[0] = 4; }}};
  for (const auto& [cause, change] : spoilt) {
    expect_refused(rope_layer(), cause, change);
  }
}

TEST(LinearArguments, Packing) {
  const std::array<char, 36> blocks = {};
  const std::array<const void*, 2> rows = {blocks.data(), nullptr};
  constexpr size_t size = sizeof(tw_pack_weights_args);
  const std::vector<std::pair<const char*, tw_pack_weights_args>> spoilt = {
      {"type is null", {size, nullptr, 2, 32, blocks.data(), nullptr}},
      {"the type is \"q9\"", {size, "q9", 2, 32, blocks.data(), nullptr}},
      {"n is 0", {size, "q4_0", 0, 32, blocks.data(), nullptr}},
      {"k is 33554432", {size, "q4_0", 2, 1 << 25, blocks.data(), nullptr}},
      {"k is 48; expected a multiple of 32", {size, "q4_0", 2, 48, blocks.data(), nullptr}},
      {"both null", {size, "q4_0", 2, 32, nullptr, nullptr}},
      {"both given", {size, "q4_0", 2, 32, blocks.data(), rows.data()}},
      {"rows[1] is null", {size, "q4_0", 2, 32, nullptr, rows.data()}}};
  tw_weights* weights = nullptr;
  for (const auto& [cause, args] : spoilt) {
    EXPECT_TRUE(refused(tw_pack_weights(&cpu, &args, &weights), TW_ERROR_ARGUMENT, cause));
  }
  const tw_pack_weights_args valid = {size, "Q4_0", 2, 32, blocks.data(), nullptr};
  EXPECT_TRUE(refused(tw_pack_weights(nullptr, &valid, &weights), TW_ERROR_ARGUMENT, "context"));
  EXPECT_EQ(weights, nullptr);

  ASSERT_EQ(tw_pack_weights(&cpu, &valid, &weights), TW_OK);
  const tune::Weights owner(weights);
  tw_weights_info info = {};
  info.struct_size = sizeof(info);
  ASSERT_EQ(tw_weights_describe(weights, &info), TW_OK);
  EXPECT_STREQ(info.type, "q4_0");
  EXPECT_EQ(std::tuple(info.n, info.k, info.device), std::tuple(2, 32, cpu_device));
}

TEST(LinearArguments, Embedding) {
  const tune::LinearTrial trial(cpu, rope_layer());
  const LinearCall call = trial.call();
  const tw_tensor& ids = call.views[Role::positions];
  const tw_tensor& rows = call.views[Role::x];
  const tw_weights* weights = call.args.weights;
  const tw_context gpu = tw_default_context({TW_CUDA, 0});
  const auto is_refused = [](tw_status status, const char* cause) {
    return refused(status, TW_ERROR_ARGUMENT, cause);
  };
  EXPECT_TRUE(is_refused(tw_embedding(nullptr, nullptr, &ids, &rows), "weights is null"));
  EXPECT_TRUE(is_refused(tw_embedding(&gpu, weights, &ids, &rows), "weights is on cpu"));
  EXPECT_TRUE(is_refused(tw_embedding(nullptr, weights, &ids, call.args.out), "expected [3, 32]"));
  EXPECT_TRUE(refused(tw_embedding(nullptr, weights, call.rope.frequencies, &rows), TW_ERROR_TYPE,
                      "ids has type f32"));
  EXPECT_TRUE(trial.inputs_are_unchanged());
  EXPECT_EQ(tw_embedding(nullptr, weights, &ids, &rows), TW_OK) << tw_last_error();
}

}  // namespace
}  // namespace tw::test
