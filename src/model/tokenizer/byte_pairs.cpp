// Byte-level BPE, as in GPT-2: each word's bytes are joined in the order of a list of merges.
#include <array>

#include "model/tokenizer/merger.h"
#include "model/tokenizer/scheme.h"
#include "model/tokenizer/words.h"

namespace tw::model {
namespace {

// In a token's name, a byte that Latin-1 can show is that character. The other 68 are U+0100 on.
constexpr auto byte_of_letter = [] {
  std::array<int, 256 + 68> bytes = {};
  bytes.fill(-1);
  for (int byte = 0, spare = 256; byte < 256; ++byte) {
    const bool is_shown = (byte > ' ' && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
    bytes[is_shown ? byte : spare++] = byte;
  }
  return bytes;
}();

// A name in any other letters stands for itself.
std::string bytes_named(const std::string& name) {
  std::string bytes;
  for (size_t at = 0; at < name.size(); ++at) {
    size_t letter = static_cast<uint8_t>(name[at]);
    if (letter >= 0x80) {
      letter = (letter ^ 0xc0) << 6 | (name[++at] & 0x3f);
    }
    if (letter >= byte_of_letter.size() || byte_of_letter[letter] < 0) {
      return name;
    }
    bytes += static_cast<char>(byte_of_letter[letter]);
  }
  return bytes;
}

uint64_t pair_key(int32_t left, int32_t right) {
  return static_cast<uint64_t>(left) << 32 | static_cast<uint32_t>(right);
}

class BytePairs : public Scheme {
 public:
  BytePairs(const Metadata& metadata, const std::vector<Token>& tokens)
      : rules_(pre_tokenizer_named(metadata.require("tokenizer.ggml.pre", "string").strings[0])),
        splitter_(rules_.pattern) {
    wants_start_token = rules_.wants_start_token;
    for (const Token& token : tokens) {
      pieces.push_back(token.is_special() ? token.name : bytes_named(token.name));
    }
    ids_.reserve(tokens.size());
    for (int32_t id = 0; id < std::ssize(tokens); ++id) {
      if (!tokens[id].is_special() && tokens[id].kind != TokenKind::unused) {
        ids_.try_emplace(pieces[id], id);
      }
    }
    for (int byte = 0; byte < 256; ++byte) {
      byte_tokens_[byte] = id_of(std::string(1, static_cast<char>(byte)));
    }
    read_merges(metadata.require("tokenizer.ggml.merges", "string[]").strings);
  }

  void encode(std::string_view text, Encoding& encoding) const override {
    Merger merger;
    splitter_.split(text, [&](std::string_view word) {
      encoding.add_word(word, [&] { encode_word(word, merger, encoding.ids); });
    });
  }

 private:
  int32_t id_of(std::string_view bytes) const {
    const auto found = ids_.find(bytes);
    return found == ids_.end() ? no_token : found->second;
  }

  void read_merges(const std::vector<std::string>& merges) {
    merges_.reserve(merges.size());
    float score = 0;
    for (const std::string& merge : merges) {
      const size_t space = merge.find(' ', 1);
      if (space == std::string::npos) {
        fail(TW_ERROR_FORMAT, "the merge {:?} is not two tokens with a space between", merge);
      }
      const std::string left = bytes_named(merge.substr(0, space));
      const std::string right = bytes_named(merge.substr(space + 1));
      // A merge that gives a special token, or none, is of no use.
      if (const int32_t id = id_of(left + right); id != no_token) {
        merges_.try_emplace(pair_key(id_of(left), id_of(right)), Merge{--score, id});
      }
    }
  }

  void encode_word(std::string_view word, Merger& merger, std::vector<int32_t>& ids) const {
    if (const int32_t id = rules_.takes_whole_words ? id_of(word) : no_token; id != no_token) {
      ids.push_back(id);
      return;
    }
    for (int32_t start = 0; start < std::ssize(word); ++start) {
      // Some vocabularies lack a few bytes, and their models were trained with those left out.
      if (const int32_t id = byte_tokens_[static_cast<uint8_t>(word[start])]; id != no_token) {
        merger.add({start, 1, id});
      }
    }
    merger.run(
        [&](Symbol left, Symbol right) {
          const auto found = merges_.find(pair_key(left.id, right.id));
          return found == merges_.end() ? std::nullopt : std::optional(found->second);
        },
        [&](Symbol symbol) { ids.push_back(symbol.id); });
  }

  PreTokenizer rules_;
  WordSplitter splitter_;
  std::unordered_map<std::string_view, int32_t> ids_;  // of the ordinary tokens, by their pieces
  std::array<int32_t, 256> byte_tokens_ = {};
  std::unordered_map<uint64_t, Merge> merges_;
};

}  // namespace

std::unique_ptr<Scheme> make_byte_pairs(const Metadata& metadata,
                                        const std::vector<Token>& tokens) {
  return std::make_unique<BytePairs>(metadata, tokens);
}

}  // namespace tw::model
