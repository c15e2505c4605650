// What only a C caller can do with a model, and that each GPU agrees with the CPU. The results are
// held against transformers' in tests/python.
#include <gmock/gmock.h>

#include <filesystem>
#include <random>

#include "api/refusal.h"
#include "conformance/default_targets.h"
#include "core/device.h"
#include "model/gguf.h"
#include "os/files.h"
#include "support/system.h"
#include "tune/resources.h"

namespace tw::test {
namespace {

using Tokens = std::vector<int32_t>;
using Conversation = std::unique_ptr<tw_conversation, void (*)(tw_conversation*)>;

constexpr uint32_t width = 64;
constexpr uint32_t vocabulary = 50;

void write_random_llama(const std::string& path) {
  model::Metadata metadata;
  metadata.add(model::entry_of("general.architecture", std::string("llama")));
  metadata.add(model::entry_of("llama.attention.layer_norm_rms_epsilon", 1e-5F));
  for (const auto& [key, size] : {std::pair{"block_count", 2U},
                                  {"context_length", 40},
                                  {"embedding_length", width},
                                  {"feed_forward_length", width},
                                  {"attention.head_count", 2}}) {
    metadata.add(model::entry_of(fmt::format("llama.{}", key), size));
  }
  const WeightType* f32 = &weight_type_named("f32");
  std::vector<model::StoredTensor> tensors = {{"token_embd.weight", f32, {vocabulary, width}},
                                              {"output.weight", f32, {vocabulary, width}},
                                              {"output_norm.weight", f32, {width}}};
  for (const int layer : {0, 1}) {
    for (const std::string_view name : {"attn_norm", "attn_q", "attn_k", "attn_v", "attn_output",
                                        "ffn_norm", "ffn_gate", "ffn_up", "ffn_down"}) {
      tensors.push_back({fmt::format("blk.{}.{}.weight", layer, name), f32,
                         std::vector<int64_t>(name.ends_with("norm") ? 1 : 2, width)});
    }
  }
  std::mt19937 random(1);
  model::write_gguf(path, metadata, tensors, [&](size_t index, model::OutputFile& file) {
    std::vector<float> values(tensors[index].count());
    std::ranges::generate(values, [&] { return std::normal_distribution<float>(0, 0.4F)(random); });
    file.write({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)});
  });
}

class ModelConformance : public TargetTest {
 protected:
  // It outlives its model and the file.
  static Conversation open(tw_device on) {
    const std::string path = scratch_path(".gguf");
    write_random_llama(path);
    tw_model* model = nullptr;
    tune::require_ok(tw_model_open(path.c_str(), on, &model));
    std::filesystem::remove(os::path_of(path));
    tw_conversation* conversation = nullptr;
    tune::require_ok(tw_conversation_create(model, 0, &conversation));
    tw_model_close(model);
    return {conversation, tw_conversation_destroy};
  }

  // With the reason for the stop at the end.
  static Tokens generate(const Conversation& conversation, const tw_generate_args& args) {
    tune::require_ok(tw_generate_start(conversation.get(), &args));
    Tokens tokens;
    while (tokens.empty() || tokens.back() >= 0) {
      tune::require_ok(tw_generate_next(conversation.get(), &tokens.emplace_back()));
    }
    return tokens;
  }

  const Tokens prompt = {3, 1, 4, 1, 5};
  tw_generate_args args = tw_default_generate_args({prompt.data(), prompt.size()});
};

TEST_P(ModelConformance, StepsFollowTheLogitsOfTheCpu) {
  args.max_tokens = 6;
  const Tokens tokens = generate(open(device()), args);
  ASSERT_THAT(tokens, testing::SizeIs(7));
  EXPECT_EQ(tokens.back(), TW_STOP_MAX_TOKENS);
  Tokens all = prompt;
  all.insert(all.end(), tokens.begin(), tokens.begin() + 5);
  std::vector<float> logits(6 * vocabulary);
  const tw_prompt whole = {{all.data(), all.size()}, nullptr, nullptr};
  ASSERT_EQ(tw_conversation_logits(open(cpu_device).get(), whole, 6, logits.data()), TW_OK);
  for (size_t step = 0; step < 6; ++step) {
    const auto row = std::span(logits).subspan(step * vocabulary, vocabulary);
    EXPECT_EQ(tokens[step], std::ranges::max_element(row) - row.begin());
  }
}

TEST_P(ModelConformance, OnlyNewTokensAreRead) {
  const Conversation conversation = open(device());
  args.max_tokens = 3;
  const Tokens first = generate(conversation, args);
  const Tokens longer = {3, 1, 4, 1, 5, first[0], first[1], first[2], 9};
  int64_t reused = -1;
  args.prompt = {{longer.data(), longer.size()},
                 [](void* user, int64_t done) {
                   *static_cast<int64_t*>(user) = done;
                   return 0;
                 },
                 &reused};
  const Tokens second = generate(conversation, args);
  EXPECT_EQ(reused, 7);
  ASSERT_EQ(tw_conversation_clear(conversation.get()), TW_OK);
  EXPECT_EQ(generate(conversation, args), second);
  EXPECT_EQ(reused, 0);
}

TEST_P(ModelConformance, MisuseIsNamed) {
  const Conversation conversation = open(device());
  int32_t token = 0;
  args.prompt.callback = [](void* /*user*/, int64_t /*done*/) { return 1; };
  EXPECT_TRUE(refused(tw_generate_start(conversation.get(), &args), TW_ERROR_STOPPED, "callback"));
  EXPECT_TRUE(refused(tw_generate_next(conversation.get(), &token), TW_ERROR_ARGUMENT, "start"));
  EXPECT_TRUE(
      refused(tw_generate_next(nullptr, &token), TW_ERROR_ARGUMENT, "conversation is null"));
  EXPECT_TRUE(refused(tw_conversation_logits(conversation.get(), args.prompt, 1, nullptr),
                      TW_ERROR_ARGUMENT, "out is null"));
  EXPECT_TRUE(refused(tw_conversation_logits(conversation.get(), args.prompt, 6, nullptr),
                      TW_ERROR_ARGUMENT, "rows is 6"));
}

INSTANTIATE_TEST_SUITE_P(, ModelConformance, testing::ValuesIn(default_targets()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace tw::test
