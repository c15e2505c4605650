// What a file's metadata says of its model.
#pragma once

#include <span>

#include "model/metadata.h"

namespace tw::model {

// How a member of the Llama family differs from the others. Biases come with their tensors.
struct Architecture {
  const char* name;
  bool rope_pairs_halves;  // RoPE turns column i with i + P, not 2i with 2i + 1
  bool normalizes_heads;   // each head of Q and K goes through RMSNorm before RoPE
};

struct Settings {
  Architecture architecture = {};
  int64_t layers = 0;
  int64_t width = 0;
  int64_t feed_forward_width = 0;
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_size = 0;
  int64_t rope_size = 0;  // the columns of a head that are turned
  int64_t trained_context = 0;
  double epsilon = 0;

  int64_t query_width() const { return heads * head_size; }
  int64_t kv_width() const { return kv_heads * head_size; }
};

Settings read_settings(const Metadata& metadata);

struct Rope {
  std::vector<float> frequencies;
  double magnitude = 1;
};

// `divisors` is Llama 3's rope_freqs tensor, or empty.
Rope read_rope(const Metadata& metadata, const Settings& settings, std::span<const float> divisors);

// The tokens with which the model ends a text or a turn.
std::vector<int32_t> read_end_tokens(const Metadata& metadata);

}  // namespace tw::model
