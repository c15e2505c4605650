// The functions of tilewright/tokenizer.h.
#include "model/arguments.h"
#include "model/tokenizer/tokenizer.h"
#include "tilewright/tokenizer.h"

using namespace tw::model;
using tw::api::guard;
using tw::api::require_pointer;

struct tw_tokenizer : Tokenizer {};
struct tw_decoder : Decoder {};

namespace {

struct OwnedTokens : tw_tokens {
  std::vector<int32_t> storage;
};

void require_flags(uint32_t flags, uint32_t known) {
  if ((flags & ~known) != 0) {
    tw::fail(TW_ERROR_ARGUMENT, "flags is {}; the known flags add up to {}", flags, known);
  }
}

}  // namespace

tw_status tw_tokenizer_open(const char* path, tw_tokenizer** tokenizer) {
  return guard([&] {
    require_pointer(tokenizer, "tokenizer") = nullptr;
    *tokenizer = new tw_tokenizer{read_tokenizer(require_string(path, "path"))};
  });
}

void tw_tokenizer_close(tw_tokenizer* tokenizer) {
  delete tokenizer;
}

int32_t tw_tokenizer_size(const tw_tokenizer* tokenizer) {
  return tokenizer == nullptr ? 0 : static_cast<int32_t>(tokenizer->tokens().size());
}

tw_status tw_tokenizer_encode(const tw_tokenizer* tokenizer, tw_text text, uint32_t flags,
                              const tw_tokens** tokens) {
  return guard([&] {
    require_pointer(tokens, "tokens") = nullptr;
    require_flags(flags, TW_ENCODE_ADD_SPECIAL | TW_ENCODE_PARSE_SPECIAL);
    require_array(text.data, text.size, "text.data");
    const EncodeOptions options = {.add_special = (flags & TW_ENCODE_ADD_SPECIAL) != 0,
                                   .parse_special = (flags & TW_ENCODE_PARSE_SPECIAL) != 0};
    std::vector ids =
        require_pointer(tokenizer, "tokenizer").encode({text.data, text.size}, options);
    const tw_tokens view = {ids.data(), ids.size()};
    *tokens = new OwnedTokens{view, std::move(ids)};
  });
}

void tw_tokens_free(const tw_tokens* tokens) {
  delete static_cast<const OwnedTokens*>(tokens);
}

tw_status tw_decoder_create(const tw_tokenizer* tokenizer, uint32_t flags, tw_decoder** decoder) {
  return guard([&] {
    require_pointer(decoder, "decoder") = nullptr;
    require_flags(flags, TW_DECODE_SKIP_SPECIAL | TW_DECODE_CONTINUATION);
    const DecodeOptions options = {.skip_special = (flags & TW_DECODE_SKIP_SPECIAL) != 0,
                                   .is_continuation = (flags & TW_DECODE_CONTINUATION) != 0};
    *decoder = new tw_decoder{Decoder(require_pointer(tokenizer, "tokenizer"), options)};
  });
}

void tw_decoder_destroy(tw_decoder* decoder) {
  delete decoder;
}

tw_status tw_decoder_push(tw_decoder* decoder, tw_tokens tokens, int32_t is_last, tw_text* text) {
  return guard([&] {
    require_pointer(text, "text");
    const std::span ids = require_array(tokens.ids, tokens.count, "tokens.ids");
    const std::string_view done = require_pointer(decoder, "decoder").push(ids, is_last != 0);
    *text = {done.data(), done.size()};
  });
}
