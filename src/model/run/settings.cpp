#include "model/run/settings.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "model/tokenizer/scheme.h"
#include "tilewright/attention.h"
#include "tilewright/model.h"

namespace tw::model {
namespace {

constexpr std::array architectures = {
    Architecture{.name = "llama", .rope_pairs_halves = false, .normalizes_heads = false},
    Architecture{.name = "qwen2", .rope_pairs_halves = true, .normalizes_heads = false},
    Architecture{.name = "qwen3", .rope_pairs_halves = true, .normalizes_heads = true},
};

// The keys that start with an architecture's name. One with no fallback must be there.
class Keys {
 public:
  Keys(const Metadata& metadata, const Architecture& architecture)
      : metadata_(metadata), prefix_(fmt::format("{}.", architecture.name)) {}

  int64_t size(const char* key, std::optional<int64_t> fallback = {},
               int64_t limit = TW_MAX_CONTEXT) const {
    const int64_t value = found(key, metadata_.integer(prefix_ + key), fallback);
    if (value < 1 || value > limit) {
      fail(TW_ERROR_FORMAT, "{}{} is {}; expected 1 to {}", prefix_, key, value, limit);
    }
    return value;
  }

  // Writers put 0 for a number that is not set.
  double positive(const char* key, std::optional<double> fallback = {}) const {
    const Entry* entry = metadata_.find(prefix_ + key, "f32");
    const bool is_set = entry != nullptr && entry->number<double>(0) != 0;
    const double value =
        found(key, is_set ? std::optional(entry->number<double>(0)) : std::nullopt, fallback);
    if (!std::isfinite(value) || value < 0) {
      fail(TW_ERROR_FORMAT, "{}{} is {}; expected a positive number", prefix_, key, value);
    }
    return value;
  }

  std::string_view text(const char* key, std::string_view fallback) const {
    const Entry* entry = metadata_.find(prefix_ + key, "string");
    return entry == nullptr ? fallback : entry->strings[0];
  }

  bool flag(const char* key, bool fallback) const {
    return metadata_.integer(prefix_ + key).value_or(fallback ? 1 : 0) != 0;
  }

  // For a feature that we do not have.
  void require_usual(const char* key, int64_t usual) const {
    if (const int64_t value = metadata_.integer(prefix_ + key).value_or(usual); value != usual) {
      fail(TW_ERROR_FORMAT, "{}{} is {}; only {} can be run", prefix_, key, value, usual);
    }
  }

 private:
  template <class T>
  T found(const char* key, std::optional<T> value, std::optional<T> fallback) const {
    if (!value && !fallback) {
      fail(TW_ERROR_FORMAT, "the metadata has no {}{}", prefix_, key);
    }
    return value ? *value : fallback.value();
  }

  const Metadata& metadata_;
  std::string prefix_;
};

Architecture find_architecture(const Metadata& metadata) {
  const std::string& name = metadata.require("general.architecture", "string").strings[0];
  const auto* found = std::ranges::find(architectures, name, &Architecture::name);
  if (found == architectures.end()) {
    fail(TW_ERROR_FORMAT, "the architecture is {:?}; expected llama, qwen2 or qwen3", name);
  }
  return *found;
}

// YaRN leaves the waves that turn often within the original context, slows the rest, and blends
// between the two. These are the pairs at which the blend starts and ends.
std::pair<double, double> yarn_ramp(const Keys& keys, const Settings& settings, double base) {
  const double context =
      keys.size("rope.scaling.original_context_length", settings.trained_context);
  const auto pair_with = [&](double turns) {
    return settings.rope_size * std::log(context / (2 * std::numbers::pi * turns)) /
           (2 * std::log(base));
  };
  double first = pair_with(keys.positive("rope.scaling.yarn_beta_fast", 32));
  double last = pair_with(keys.positive("rope.scaling.yarn_beta_slow", 1));
  if (keys.flag("rope.scaling.yarn_truncate", true)) {
    first = std::floor(first);
    last = std::ceil(last);
  }
  if (const double extrapolation = keys.positive("rope.scaling.yarn_ext_factor", 1);
      extrapolation != 1) {
    fail(TW_ERROR_FORMAT, "YaRN's yarn_ext_factor is {}; only 1 can be run", extrapolation);
  }
  return {std::max(first, 0.0), std::min(last, settings.rope_size - 1.0)};
}

}  // namespace

Settings read_settings(const Metadata& metadata) {
  Settings settings = {.architecture = find_architecture(metadata)};
  const Keys keys(metadata, settings.architecture);
  keys.require_usual("expert_count", 0);
  keys.require_usual("attention.sliding_window", 0);
  keys.require_usual("attention.causal", 1);
  settings.layers = keys.size("block_count");
  settings.width = keys.size("embedding_length");
  settings.feed_forward_width = keys.size("feed_forward_length");
  settings.heads = keys.size("attention.head_count");
  settings.kv_heads = keys.size("attention.head_count_kv", settings.heads);
  settings.head_size =
      keys.size("attention.key_length", settings.width / settings.heads, TW_MAX_HEAD_SIZE);
  keys.require_usual("attention.value_length", settings.head_size);
  settings.rope_size = keys.size("rope.dimension_count", settings.head_size, settings.head_size);
  settings.trained_context = keys.size("context_length");
  settings.epsilon = keys.positive("attention.layer_norm_rms_epsilon");
  if (settings.heads % settings.kv_heads != 0) {
    fail(TW_ERROR_FORMAT, "there are {} heads over {} key heads; expected a multiple",
         settings.heads, settings.kv_heads);
  }
  if (settings.head_size % 2 != 0 || settings.rope_size % 2 != 0) {
    fail(TW_ERROR_FORMAT, "RoPE turns {} of a head's {} columns; expected even numbers",
         settings.rope_size, settings.head_size);
  }
  return settings;
}

Rope read_rope(const Metadata& metadata, const Settings& settings,
               std::span<const float> divisors) {
  const Keys keys(metadata, settings.architecture);
  const std::string_view kind = keys.text("rope.scaling.type", "linear");
  if (kind != "none" && kind != "linear" && kind != "yarn") {
    fail(TW_ERROR_FORMAT, "the RoPE scaling is {:?}; expected none, linear or yarn", kind);
  }
  const double base = keys.positive("rope.freq_base", 10000);
  const double factor =
      kind == "none" ? 1
                     : keys.positive("rope.scaling.factor", keys.positive("rope.scale_linear", 1));
  Rope rope = {.frequencies = {}, .magnitude = keys.positive("rope.scaling.attn_factor", 1)};
  // Linear scaling slows every wave in full.
  const auto [first, last] = kind == "yarn" ? yarn_ramp(keys, settings, base) : std::pair(-2., -1.);
  if (kind == "yarn") {
    rope.magnitude *=
        keys.positive("rope.scaling.yarn_attn_factor", 1 + 0.1 * std::log(std::max(factor, 1.0)));
  }
  for (int64_t pair = 0; pair < settings.rope_size / 2; ++pair) {
    const double slowed = std::clamp((pair - first) / std::max(last - first, 1e-3), 0.0, 1.0);
    const double plain = std::pow(base, -2.0 * pair / settings.rope_size);
    const double divisor = divisors.empty() ? 1 : divisors[pair];
    rope.frequencies.push_back(
        static_cast<float>(plain / divisor * (1 - slowed + slowed / factor)));
    if (!std::isfinite(rope.frequencies.back())) {
      fail(TW_ERROR_FORMAT, "RoPE's frequency {} is {}; expected a finite one", pair,
           rope.frequencies.back());
    }
  }
  return rope;
}

std::vector<int32_t> read_end_tokens(const Metadata& metadata) {
  const Entry* entry = metadata.find("tokenizer.ggml.tokens", "string[]");
  if (entry == nullptr) {
    return {};
  }
  const std::vector<std::string>& names = entry->strings;
  std::vector<int32_t> ends;
  for (const char* role : {"eos", "eot", "eom"}) {
    ends.push_back(
        token_at(metadata, fmt::format("tokenizer.ggml.{}_token_id", role), names.size()));
  }
  // A file names one end, but chat models have several, and some files mark those as plain text.
  for (const std::string_view name : {"<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<|im_end|>",
                                      "<|endoftext|>", "<|end|>", "<end_of_turn>"}) {
    if (const auto found = std::ranges::find(names, name); found != names.end()) {
      ends.push_back(static_cast<int32_t>(found - names.begin()));
    }
  }
  std::erase(ends, no_token);
  return ends;
}

}  // namespace tw::model
