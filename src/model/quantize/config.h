// What a Hugging Face config.json says of a llama, qwen2 or qwen3 model.
#pragma once

#include "model/metadata.h"

namespace tw::model {

struct Config {
  std::string architecture;
  uint32_t layers = 0;
  uint32_t width = 0;
  uint32_t feed_forward_width = 0;
  uint32_t heads = 0;
  uint32_t kv_heads = 0;
  uint32_t head_size = 0;
  uint32_t token_count = 0;
  bool ties_embeddings = false;
  std::vector<float> rope_factors = {};  // Llama 3's divisors of the frequencies, else empty
};

// Also adds the keys that say the same in GGUF.
Config read_config(const std::string& path, Metadata& metadata);

}  // namespace tw::model
