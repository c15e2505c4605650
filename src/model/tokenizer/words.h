// Pre-tokenizers: the patterns that cut text into the words within which bytes are joined.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string_view>

struct pcre2_real_code_8;

namespace tw::model {

struct PreTokenizer {
  std::string_view name;  // in tokenizer.ggml.pre
  std::string_view pattern;
  bool takes_whole_words = false;  // a word that is a token is taken, whatever the merges give
  bool wants_start_token = false;
};

std::span<const PreTokenizer> pre_tokenizers();
const PreTokenizer& pre_tokenizer_named(std::string_view name);

class WordSplitter {
 public:
  explicit WordSplitter(std::string_view pattern);

  // `text` must be UTF-8.
  void split(std::string_view text, const std::function<void(std::string_view)>& take) const;

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace tw::model
