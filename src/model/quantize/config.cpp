#include "model/quantize/config.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "model/gguf.h"
#include "model/quantize/json.h"

namespace tw::model {
namespace {

uint32_t size_at(const Json& json, const char* key, std::optional<uint32_t> fallback = {}) {
  constexpr uint64_t limit = 1 << 24;
  const Json& value = member(json, key);
  if (value.is_null() && fallback) {
    return *fallback;
  }
  if (!value.is_number_unsigned() || value == 0 || value > limit) {
    fail(TW_ERROR_FORMAT, "{} is {}; expected 1 to {}", key, value.dump(-1, ' ', true), limit);
  }
  return value;
}

// A setting that GGUF has no key for must be absent or have its usual value.
void require_usual(const Json& json, const char* key, const Json& usual) {
  if (const Json& value = member(json, key); !value.is_null() && value != usual) {
    fail(TW_ERROR_FORMAT, "{} is {}; only {} can be converted", key, value.dump(-1, ' ', true),
         usual.dump());
  }
}

// Llama 3 slows long waves by `factor`, leaves short ones, and blends between the two.
std::vector<float> llama3_factors(const Json& rope, double base, uint32_t head_size) {
  const double factor = rope.at("factor");
  const double low = rope.at("low_freq_factor");
  const double high = rope.at("high_freq_factor");
  const double context = size_at(rope, "original_max_position_embeddings");
  std::vector<float> factors;
  for (uint32_t index = 0; index < head_size; index += 2) {
    const double wavelength = 2 * std::numbers::pi * std::pow(base, 1.0 * index / head_size);
    const double kept = std::clamp((context / wavelength - low) / (high - low), 0.0, 1.0);
    factors.push_back(static_cast<float>(1 / ((1 - kept) / factor + kept)));
  }
  return factors;
}

void read_rope(const Json& json, Config& config, Metadata& metadata) {
  // Version 5 of transformers moved rope_theta and rope_scaling into rope_parameters.
  Json rope = {{"rope_theta", json.value("rope_theta", 10000.0)}};
  for (const char* key : {"rope_parameters", "rope_scaling"}) {
    if (!member(json, key).is_null()) {
      rope.update(json.at(key));
    }
  }
  require_usual(json, "partial_rotary_factor", 1);
  require_usual(rope, "partial_rotary_factor", 1);
  const std::string prefix = config.architecture + ".rope.";
  const std::string kind = rope.value("rope_type", rope.value("type", "default"));
  metadata.add(entry_of(prefix + "dimension_count", config.head_size));
  metadata.add(entry_of(prefix + "freq_base", rope.at("rope_theta").get<float>()));
  if (kind == "linear" || kind == "yarn") {
    metadata.add(entry_of(prefix + "scaling.type", kind));
    metadata.add(entry_of(prefix + "scaling.factor", rope.at("factor").get<float>()));
  } else if (kind == "llama3" && config.architecture == "llama") {
    config.rope_factors = llama3_factors(rope, rope.at("rope_theta"), config.head_size);
  } else if (kind != "default") {
    fail(TW_ERROR_FORMAT, "the RoPE type is {:?}; expected linear, yarn, or llama3 in a llama",
         kind);
  }
  if (kind == "yarn") {
    for (const auto& [ours, theirs] : {std::pair{"beta_fast", "beta_fast"},
                                       {"beta_slow", "beta_slow"},
                                       {"attn_factor", "attention_factor"}}) {
      if (const Json value = rope.value(theirs, Json()); !value.is_null()) {
        metadata.add(entry_of(prefix + "scaling.yarn_" + ours, value.get<float>()));
      }
    }
    if (!rope.value("truncate", true)) {
      metadata.add(entry_of(prefix + "scaling.yarn_truncate", false));
    }
    for (const char* key : {"mscale", "mscale_all_dim"}) {
      require_usual(rope, key, nullptr);
    }
    const uint32_t context =
        size_at(rope, "original_max_position_embeddings", size_at(json, "max_position_embeddings"));
    metadata.add(entry_of(prefix + "scaling.original_context_length", context));
  }
}

Config read_sizes(const Json& json) {
  Config config{.architecture = json.at("model_type")};
  const std::string& name = config.architecture;
  if (name != "llama" && name != "qwen2" && name != "qwen3") {
    fail(TW_ERROR_FORMAT, "the architecture is {:?}; expected llama, qwen2 or qwen3", name);
  }
  config.layers = size_at(json, "num_hidden_layers");
  config.width = size_at(json, "hidden_size");
  config.feed_forward_width = size_at(json, "intermediate_size");
  config.heads = size_at(json, "num_attention_heads");
  config.kv_heads = size_at(json, "num_key_value_heads", config.heads);
  config.head_size = size_at(json, "head_dim", name == "qwen3" ? 128 : config.width / config.heads);
  config.token_count = size_at(json, "vocab_size");
  config.ties_embeddings = json.value("tie_word_embeddings", false);
  require_at_most(config.head_size, 1U << 16, "the head size");
  if (config.head_size % 2 != 0) {
    fail(TW_ERROR_FORMAT, "the head size is {}; RoPE needs an even one", config.head_size);
  }
  return config;
}

}  // namespace

Config read_config(const std::string& path, Metadata& metadata) {
  return with_json(path, [&](const Json& json) {
    Config config = read_sizes(json);
    require_usual(json, "hidden_act", "silu");
    require_usual(json, "use_sliding_window", false);
    require_usual(json, "quantization_config", nullptr);
    metadata.add(entry_of("general.architecture", config.architecture));
    const auto add = [&](const char* key, auto value) {
      metadata.add(entry_of(config.architecture + "." + key, value));
    };
    add("block_count", config.layers);
    add("context_length", size_at(json, "max_position_embeddings"));
    add("embedding_length", config.width);
    add("feed_forward_length", config.feed_forward_width);
    add("vocab_size", config.token_count);
    add("attention.head_count", config.heads);
    add("attention.head_count_kv", config.kv_heads);
    add("attention.key_length", config.head_size);
    add("attention.value_length", config.head_size);
    add("attention.layer_norm_rms_epsilon", json.value("rms_norm_eps", 1e-6F));
    read_rope(json, config, metadata);
    return config;
  });
}

}  // namespace tw::model
