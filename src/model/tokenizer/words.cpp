#include "model/tokenizer/words.h"

#include <pcre2.h>

#include <algorithm>
#include <array>

#include "core/error.h"

namespace tw::model {
namespace {

// Each pattern matches at every place in any text. All but SmolLM's are spelled as in the model's
// tokenizer.json, by which a Hugging Face folder's is recognised.
constexpr std::string_view gpt2 =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

// GPT-2's, on what lies between digits.
constexpr std::string_view smollm =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+|\s+(?![^\s\p{N}])|\s+)";

constexpr std::string_view llama3 =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr std::string_view qwen2 = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
                                   R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr std::string_view tekken =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr std::array<PreTokenizer, 8> known = {{
    {.name = "gpt-2", .pattern = gpt2},
    {.name = "smollm", .pattern = smollm},
    {.name = "llama-bpe", .pattern = llama3, .takes_whole_words = true, .wants_start_token = true},
    {.name = "llama3", .pattern = llama3, .takes_whole_words = true, .wants_start_token = true},
    {.name = "llama-v3", .pattern = llama3, .takes_whole_words = true, .wants_start_token = true},
    {.name = "qwen2", .pattern = qwen2},
    {.name = "deepseek-r1-qwen", .pattern = qwen2},
    {.name = "tekken", .pattern = tekken, .takes_whole_words = true, .wants_start_token = true},
}};

// PCRE2's \s takes in U+180E, which Unicode and the models' own tokenizers do not.
std::string with_unicode_spaces(std::string_view pattern) {
  std::string result;
  for (const char letter : pattern) {
    if (result.ends_with('\\') && (letter == 's' || letter == 'S')) {
      result += letter == 's' ? "p{White_Space}" : "P{White_Space}";
    } else {
      result += letter;
    }
  }
  return result;
}

PCRE2_SPTR units_of(std::string_view text) {
  return reinterpret_cast<PCRE2_SPTR>(text.data());
}

}  // namespace

std::span<const PreTokenizer> pre_tokenizers() {
  return known;
}

const PreTokenizer& pre_tokenizer_named(std::string_view name) {
  const auto found = std::ranges::find(known, name, &PreTokenizer::name);
  if (found == known.end()) {
    std::array<std::string_view, known.size()> names;
    std::ranges::transform(known, names.begin(), &PreTokenizer::name);
    fail(TW_ERROR_FORMAT, "the pre-tokenizer {:?} is unknown; expected one of {}", name,
         fmt::join(names, ", "));
  }
  return *found;
}

WordSplitter::WordSplitter(std::string_view pattern) {
  const std::string text = with_unicode_spaces(pattern);
  int error = 0;
  size_t offset = 0;
  code_.reset(pcre2_compile(units_of(text), text.size(), PCRE2_UTF | PCRE2_ANCHORED, &error,
                            &offset, nullptr),
              pcre2_code_free);
  if (code_ == nullptr) {
    fail(TW_ERROR_INTERNAL, "PCRE2 cannot compile a pre-tokenizer: error {}", error);
  }
  // Where this fails, pcre2_match interprets the pattern.
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
}

void WordSplitter::split(std::string_view text,
                         const std::function<void(std::string_view)>& take) const {
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const std::unique_ptr<pcre2_match_context, decltype(&pcre2_match_context_free)> context(
      pcre2_match_context_create(nullptr), pcre2_match_context_free);
  if (match == nullptr || context == nullptr) {
    throw std::bad_alloc();
  }
  // The patterns go over a word a few times at most, but a huge word passes the default limit.
  pcre2_set_match_limit(context.get(), UINT32_MAX);
  while (!text.empty()) {
    const int status = pcre2_match(code_.get(), units_of(text), text.size(), 0, PCRE2_NO_UTF_CHECK,
                                   match.get(), context.get());
    if (status < 0) {
      fail(TW_ERROR_INTERNAL, "PCRE2 cannot split the text: error {}", status);
    }
    const size_t size = pcre2_get_ovector_pointer(match.get())[1];
    take(text.substr(0, size));
    text.remove_prefix(size);
  }
}

}  // namespace tw::model
