// What differs between kinds of tokenizer: how plain text becomes tokens, and a token bytes.
#pragma once

#include <memory>

#include "model/metadata.h"

namespace tw::model {

// The values are those of tokenizer.ggml.token_type.
enum class TokenKind : int32_t { normal = 1, unknown, control, user_defined, unused, byte };

struct Token {
  std::string name;  // as the file spells it
  TokenKind kind;

  bool is_control() const { return kind == TokenKind::control || kind == TokenKind::unknown; }
  // Such a token stands for its name, and is found before the text is split.
  bool is_special() const { return is_control() || kind == TokenKind::user_defined; }
};

constexpr int32_t no_token = -1;

// The tokens of one text so far. It remembers those of each word, since most words come again.
class Encoding {
 public:
  std::vector<int32_t> ids;

  // encode() appends the word's tokens to `ids`. The word must last as long as this object.
  template <class Encode>
  void add_word(std::string_view word, const Encode& encode) {
    if (const auto found = words_.find(word); found != words_.end()) {
      for (size_t index = found->second.first; index < found->second.second; ++index) {
        ids.push_back(ids[index]);
      }
      return;
    }
    const size_t first = ids.size();
    encode();
    if (words_.size() < max_words) {
      words_.try_emplace(word, first, ids.size());
    }
  }

 private:
  static constexpr size_t max_words = 1 << 16;
  std::unordered_map<std::string_view, std::pair<size_t, size_t>> words_;
};

class Scheme {
 public:
  virtual ~Scheme() = default;

  // `text` is UTF-8, not empty, and lies between special tokens.
  virtual void encode(std::string_view text, Encoding& encoding) const = 0;

  std::vector<std::string> pieces;  // the bytes that each token stands for
  bool adds_space = false;          // whether encode() puts a space before the text
  bool wants_start_token = false;   // where the file does not say
};

std::unique_ptr<Scheme> make_sentence_piece(const Metadata& metadata,
                                            const std::vector<Token>& tokens);
std::unique_ptr<Scheme> make_byte_pairs(const Metadata& metadata, const std::vector<Token>& tokens);

// The token that a key names, or no_token if the key is absent.
int32_t token_at(const Metadata& metadata, const std::string& key, size_t token_count);

// An array with one number for each token.
const Entry& per_token(const Metadata& metadata, const std::string& key, std::string_view type_name,
                       size_t token_count);

}  // namespace tw::model
