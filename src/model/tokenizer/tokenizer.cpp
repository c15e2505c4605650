#include "model/tokenizer/tokenizer.h"

#include "model/gguf.h"
#include "model/tokenizer/utf8.h"

namespace tw::model {
namespace {

constexpr size_t max_tokens = size_t{1} << 22;
constexpr size_t max_token_bytes = 1024;
constexpr size_t max_special_bytes = size_t{1} << 23;  // each may be a node of the trie
// Positions in a word are 32-bit, and SentencePiece triples a space.
constexpr size_t max_text_bytes = size_t{1} << 29;

std::vector<Token> read_tokens(const Metadata& metadata) {
  const auto& names = metadata.require("tokenizer.ggml.tokens", "string[]").strings;
  require_at_most(names.size(), max_tokens, "the number of tokens");
  const Entry& kinds = per_token(metadata, "tokenizer.ggml.token_type", "i32[]", names.size());
  std::vector<Token> tokens;
  size_t special_bytes = 0;
  for (size_t id = 0; id < names.size(); ++id) {
    require_at_most(names[id].size(), max_token_bytes, "the length of a token");
    tokens.push_back({names[id], static_cast<TokenKind>(kinds.number<int32_t>(id))});
    special_bytes += tokens.back().is_special() ? names[id].size() : 0;
  }
  require_at_most(special_bytes, max_special_bytes, "the length of all special tokens");
  return tokens;
}

std::unique_ptr<Scheme> make_scheme(const Metadata& metadata, const std::vector<Token>& tokens) {
  const std::string& name = metadata.require("tokenizer.ggml.model", "string").strings[0];
  if (name == "llama") {
    return make_sentence_piece(metadata, tokens);
  }
  if (name == "gpt2") {
    return make_byte_pairs(metadata, tokens);
  }
  fail(TW_ERROR_FORMAT, "the tokenizer {:?} is unknown; expected llama or gpt2", name);
}

void require_text(std::string_view text) {
  if (text.size() > max_text_bytes) {
    fail(TW_ERROR_ARGUMENT, "text has {} bytes; the limit is {}", text.size(), max_text_bytes);
  }
  for (size_t at = 0; at < text.size();) {
    const Character character = first_character(text.substr(at));
    if (character.state != Character::State::whole) {
      fail(TW_ERROR_ARGUMENT, "text is not UTF-8 at byte {}", at);
    }
    at += character.size;
  }
}

}  // namespace

int32_t token_at(const Metadata& metadata, const std::string& key, size_t token_count) {
  const std::optional<int64_t> id = metadata.integer(key);
  if (id && static_cast<size_t>(*id) >= token_count) {
    fail(TW_ERROR_FORMAT, "{} is {}, but there are {} tokens", key, *id, token_count);
  }
  return static_cast<int32_t>(id.value_or(no_token));
}

const Entry& per_token(const Metadata& metadata, const std::string& key, std::string_view type_name,
                       size_t token_count) {
  const Entry& entry = metadata.require(key, type_name);
  if (entry.count() != token_count) {
    fail(TW_ERROR_FORMAT, "{} has {} values for {} tokens", key, entry.count(), token_count);
  }
  return entry;
}

Tokenizer::Tokenizer(const Metadata& metadata)
    : tokens_(read_tokens(metadata)), scheme_(make_scheme(metadata, tokens_)) {
  if (metadata.integer("tokenizer.ggml.add_bos_token").value_or(scheme_->wants_start_token) != 0) {
    start_token_ = token_at(metadata, "tokenizer.ggml.bos_token_id", tokens_.size());
  }
  if (metadata.integer("tokenizer.ggml.add_eos_token").value_or(0) != 0) {
    end_token_ = token_at(metadata, "tokenizer.ggml.eos_token_id", tokens_.size());
  }
  for (int32_t id = 0; id < std::ssize(tokens_); ++id) {
    if (tokens_[id].is_special() && !tokens_[id].name.empty()) {
      add_special(id);
    }
  }
}

void Tokenizer::add_special(int32_t id) {
  const std::string& name = tokens_[id].name;
  // A name that is a part of a character would cut that in two.
  for (size_t at = 0; at < name.size(); at += first_character(name.substr(at, 4)).size) {
    if (first_character(name.substr(at, 4)).state != Character::State::whole) {
      fail(TW_ERROR_FORMAT, "the special token {:?} is not UTF-8", name);
    }
  }
  first_bytes_.set(static_cast<uint8_t>(name[0]));
  size_t node = 0;
  for (const uint8_t byte : name) {
    node = children_.try_emplace(256 * node + byte, children_.size() + 1).first->second;
  }
  node_tokens_.resize(children_.size() + 1, no_token);
  node_tokens_[node] = id;
}

int32_t Tokenizer::special_at(std::string_view text, bool takes_control) const {
  int32_t longest = no_token;
  size_t node = 0;
  for (const uint8_t byte : text) {
    const auto child = children_.find(256 * node + byte);
    if (child == children_.end()) {
      break;
    }
    node = child->second;
    const int32_t id = node_tokens_[node];
    if (id != no_token && (takes_control || !tokens_[id].is_control())) {
      longest = id;
    }
  }
  return longest;
}

std::vector<int32_t> Tokenizer::encode(std::string_view text, EncodeOptions options) const {
  require_text(text);
  Encoding encoding;
  if (options.add_special && start_token_ != no_token) {
    encoding.ids.push_back(start_token_);
  }
  while (!text.empty()) {
    size_t plain = 0;
    int32_t special = no_token;
    for (; plain < text.size(); ++plain) {
      if (first_bytes_[static_cast<uint8_t>(text[plain])]) {
        special = special_at(text.substr(plain), options.parse_special);
        if (special != no_token) {
          break;
        }
      }
    }
    if (plain > 0) {
      scheme_->encode(text.substr(0, plain), encoding);
      text.remove_prefix(plain);
    }
    if (special != no_token) {
      encoding.ids.push_back(special);
      text.remove_prefix(tokens_[special].name.size());
    }
  }
  if (options.add_special && end_token_ != no_token) {
    encoding.ids.push_back(end_token_);
  }
  return std::move(encoding.ids);
}

Tokenizer read_tokenizer(const std::string& path) {
  const Gguf gguf = read_gguf(path);
  return reading(path, [&] { return Tokenizer(gguf.metadata); });
}

}  // namespace tw::model
