// SentencePiece's BPE: characters join into whichever token has the highest score, and a character
// that is no token is spelled in byte tokens.
#include <algorithm>
#include <array>
#include <charconv>

#include "model/tokenizer/merger.h"
#include "model/tokenizer/scheme.h"
#include "model/tokenizer/utf8.h"

namespace tw::model {
namespace {

constexpr std::string_view space_mark = "\xe2\x96\x81";  // U+2581, a space in a token's name

std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (size_t at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

// Spaces, then all up to the next space.
std::string_view first_word(std::string_view text) {
  size_t start = 0;
  while (text.substr(start).starts_with(' ') || text.substr(start).starts_with(space_mark)) {
    start += first_character(text.substr(start)).size;
  }
  const std::string_view word = text.substr(0, text.find(' ', start));
  // A mark in the text is a space too, and may join the next one.
  return word.ends_with(space_mark) ? text : word;
}

uint8_t byte_named(std::string_view name) {
  uint8_t byte = 0;
  if (name.size() != 6 || !name.starts_with("<0x") ||
      std::from_chars(&name[3], &name[5], byte, 16).ptr != &name[5]) {
    fail(TW_ERROR_FORMAT, "a byte token is named {:?}; expected a name such as <0x0A>", name);
  }
  return byte;
}

class SentencePiece : public Scheme {
 public:
  SentencePiece(const Metadata& metadata, const std::vector<Token>& tokens) {
    const Entry& scores = per_token(metadata, "tokenizer.ggml.scores", "f32[]", tokens.size());
    adds_space = metadata.integer("tokenizer.ggml.add_space_prefix").value_or(1) != 0;
    wants_start_token = true;
    byte_tokens_.fill(no_token);
    unknown_ = token_at(metadata, "tokenizer.ggml.unknown_token_id", tokens.size());
    for (int32_t id = 0; id < std::ssize(tokens); ++id) {
      const Token& token = tokens[id];
      pieces.push_back(token.is_special() ? token.name : replaced(token.name, space_mark, " "));
      if (token.kind == TokenKind::byte) {
        const uint8_t byte = byte_named(token.name);
        byte_tokens_[byte] = id;
        pieces.back().assign(1, static_cast<char>(byte));
      } else if (token.kind == TokenKind::normal) {
        merges_.try_emplace(token.name, Merge{scores.number<float>(id), id});
        tokens_span_words_ |= first_word(pieces.back()) != pieces.back();
      } else if (token.kind == TokenKind::unknown && unknown_ == no_token) {
        unknown_ = id;
      }
    }
  }

  void encode(std::string_view text, Encoding& encoding) const override {
    Merger merger;
    for (bool needs_space = adds_space; !text.empty(); needs_space = false) {
      const std::string_view word = tokens_span_words_ ? text : first_word(text);
      text.remove_prefix(word.size());
      if (needs_space) {
        encode_word(std::string(" ").append(word), merger, encoding.ids);
      } else {
        encoding.add_word(word, [&] { encode_word(word, merger, encoding.ids); });
      }
    }
  }

 private:
  std::optional<Merge> find(const std::string& name) const {
    const auto found = merges_.find(name);
    return found == merges_.end() ? std::nullopt : std::optional(found->second);
  }

  void encode_word(std::string_view text, Merger& merger, std::vector<int32_t>& ids) const {
    const std::string word = replaced(text, " ", space_mark);
    for (int32_t start = 0, size = 0; start < std::ssize(word); start += size) {
      size = static_cast<int32_t>(first_character(std::string_view(word).substr(start)).size);
      merger.add({start, size, find(word.substr(start, size)).value_or(Merge{0, no_token}).id});
    }
    merger.run([&](Symbol left,
                   Symbol right) { return find(word.substr(left.start, left.size + right.size)); },
               [&](Symbol symbol) {
                 symbol.id != no_token ? ids.push_back(symbol.id)
                                       : spell(word.substr(symbol.start, symbol.size), ids);
               });
  }

  void spell(std::string_view character, std::vector<int32_t>& ids) const {
    const auto token_of = [&](char byte) { return byte_tokens_[static_cast<uint8_t>(byte)]; };
    if (std::ranges::count(character, no_token, token_of) == 0) {
      std::ranges::transform(character, std::back_inserter(ids), token_of);
    } else if (unknown_ != no_token) {
      ids.push_back(unknown_);
    } else {
      fail(TW_ERROR_ARGUMENT, "the vocabulary has no token for {:?}", character);
    }
  }

  std::unordered_map<std::string, Merge> merges_;  // by the joined name
  std::array<int32_t, 256> byte_tokens_ = {};
  int32_t unknown_ = no_token;
  bool tokens_span_words_ = false;  // if none does, each word can be encoded alone
};

}  // namespace

std::unique_ptr<Scheme> make_sentence_piece(const Metadata& metadata,
                                            const std::vector<Token>& tokens) {
  return std::make_unique<SentencePiece>(metadata, tokens);
}

}  // namespace tw::model
