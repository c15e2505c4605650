// What only a C caller can do with GGUF files. Their contents are tested in tests/python.
#include <gmock/gmock.h>

#include <array>
#include <filesystem>

#include "os/files.h"
#include "support/system.h"
#include "tilewright/tilewright.h"

namespace tw::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

tw_text text_of(std::string_view text) {
  return {text.data(), text.size()};
}

// A file with one tensor and a vocabulary of three tokens.
class ModelFile : public testing::Test {
 protected:
  void SetUp() override {
    const std::array tokens = {text_of("a"), text_of("b"), text_of("ab")};
    const std::array<int32_t, 3> kinds = {1, 1, 1};
    const tw_text model = text_of("gpt2");
    const tw_text pre = text_of("gpt-2");
    const tw_text merge = text_of("a b");
    const std::array<tw_gguf_entry, 5> entries = {{
        {text_of("tokenizer.ggml.model"), TW_GGUF_STRING, 0, 1, &model},
        {text_of("tokenizer.ggml.pre"), TW_GGUF_STRING, 0, 1, &pre},
        {text_of("tokenizer.ggml.tokens"), TW_GGUF_STRING, 1, 3, tokens.data()},
        {text_of("tokenizer.ggml.token_type"), TW_GGUF_I32, 1, 3, kinds.data()},
        {text_of("tokenizer.ggml.merges"), TW_GGUF_STRING, 1, 1, &merge},
    }};
    ASSERT_EQ(tw_gguf_write(path.c_str(), entries.data(), entries.size(), &tensor, 1), TW_OK);
  }

  void TearDown() override { std::filesystem::remove(os::path_of(path)); }

  std::string path = scratch_path(".gguf");
  std::array<uint16_t, 2> halves = {0x3c00, 0xc000};
  tw_gguf_tensor tensor = {text_of("w"), "f16", 2, {1, 2}, halves.data(), sizeof(halves)};
};

TEST_F(ModelFile, GivesItsWeightsBack) {
  const tw_gguf* gguf = nullptr;
  ASSERT_EQ(tw_gguf_open(path.c_str(), &gguf), TW_OK);
  EXPECT_EQ(gguf->entry_count, 5U);
  std::array<float, 2> values = {};
  EXPECT_EQ(tw_gguf_dequantize(gguf->tensors, values.data(), 1), TW_ERROR_ARGUMENT);
  EXPECT_THAT(values, ElementsAre(0, 0));
  EXPECT_EQ(tw_gguf_dequantize(gguf->tensors, values.data(), 2), TW_OK);
  EXPECT_THAT(values, ElementsAre(1, -2));
  tw_gguf_close(gguf);
}

TEST_F(ModelFile, EncodesAndDecodes) {
  tw_tokenizer* tokenizer = nullptr;
  ASSERT_EQ(tw_tokenizer_open(path.c_str(), &tokenizer), TW_OK);
  const tw_tokens* tokens = nullptr;
  EXPECT_EQ(tw_tokenizer_encode(tokenizer, text_of("a"), 4, &tokens), TW_ERROR_ARGUMENT);
  ASSERT_EQ(tw_tokenizer_encode(tokenizer, text_of("baba"), 0, &tokens), TW_OK);
  EXPECT_THAT(std::vector(tokens->ids, tokens->ids + tokens->count), ElementsAre(1, 2, 0));
  tw_decoder* decoder = nullptr;
  ASSERT_EQ(tw_decoder_create(tokenizer, 0, &decoder), TW_OK);
  tw_text text = {};
  EXPECT_EQ(tw_decoder_push(decoder, *tokens, 1, &text), TW_OK);
  EXPECT_EQ(std::string(text.data, text.size), "baba");
  tw_decoder_destroy(decoder);
  tw_tokens_free(tokens);
  tw_tokenizer_close(tokenizer);
}

TEST_F(ModelFile, OutlastsRefusedWrites) {
  const auto size = std::filesystem::file_size(os::path_of(path));
  EXPECT_EQ(tw_gguf_write(path.c_str(), nullptr, 1, nullptr, 0), TW_ERROR_ARGUMENT);
  EXPECT_THAT(tw_last_error(), HasSubstr("entries is null"));
  tensor.bytes = 3;
  EXPECT_EQ(tw_gguf_write(path.c_str(), nullptr, 0, &tensor, 1), TW_ERROR_ARGUMENT);
  EXPECT_THAT(tw_last_error(), HasSubstr("has 3 bytes"));
  tensor.rank = -1;
  EXPECT_EQ(tw_gguf_write(path.c_str(), nullptr, 0, &tensor, 1), TW_ERROR_FORMAT);
  EXPECT_EQ(std::filesystem::file_size(os::path_of(path)), size);
}

TEST_F(ModelFile, AFailedOpenGivesNull) {
  const tw_gguf stale = {};
  const tw_gguf* gguf = &stale;
  EXPECT_EQ(tw_gguf_open((path + "x").c_str(), &gguf), TW_ERROR_FILE);
  EXPECT_EQ(gguf, nullptr);
  EXPECT_EQ(tw_gguf_open(nullptr, &gguf), TW_ERROR_ARGUMENT);
  tw_gguf_close(gguf);
}

}  // namespace
}  // namespace tw::test
