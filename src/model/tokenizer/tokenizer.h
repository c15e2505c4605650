// Text to tokens and back, with the vocabulary in a GGUF file's metadata.
#pragma once

#include <bitset>
#include <span>

#include "model/tokenizer/scheme.h"

namespace tw::model {

struct EncodeOptions {
  bool add_special = false;
  bool parse_special = false;
};

// Never changes once it is made, so threads can share it.
class Tokenizer {
 public:
  explicit Tokenizer(const Metadata& metadata);

  std::vector<int32_t> encode(std::string_view text, EncodeOptions options) const;

  const std::vector<Token>& tokens() const { return tokens_; }
  const Scheme& scheme() const { return *scheme_; }

 private:
  void add_special(int32_t id);
  // The longest special token with which `text` starts, or no_token.
  int32_t special_at(std::string_view text, bool takes_control) const;

  std::vector<Token> tokens_;
  std::unique_ptr<Scheme> scheme_;
  int32_t start_token_ = no_token;  // those that add_special adds
  int32_t end_token_ = no_token;

  // The special tokens' names, as a trie whose root is node 0.
  std::bitset<256> first_bytes_;
  std::unordered_map<size_t, size_t> children_;  // by 256 * node + byte
  std::vector<int32_t> node_tokens_ = {no_token};
};

Tokenizer read_tokenizer(const std::string& path);

struct DecodeOptions {
  bool skip_special = false;
  bool is_continuation = false;
};

// Turns a stream of tokens into whole characters. See tw_decoder_push.
class Decoder {
 public:
  Decoder(const Tokenizer& tokenizer, DecodeOptions options)
      : tokenizer_(&tokenizer),
        skips_special_(options.skip_special),
        starts_text_(!options.is_continuation) {}

  std::string_view push(std::span<const int32_t> ids, bool is_last);

 private:
  const Tokenizer* tokenizer_;
  bool skips_special_;
  bool starts_text_;  // so a space here is the one that encoding added
  std::string waiting_;
  std::string text_;
};

}  // namespace tw::model
