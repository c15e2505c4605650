// A model's weights, packed on a device.
#pragma once

#include "model/run/device.h"
#include "model/run/settings.h"
#include "tilewright/linear.h"

namespace tw::model {

// One call of tw_linear: neighbouring matrices of a layer that share an input and a type.
struct Projection {
  std::shared_ptr<tw_weights> weights;
  Array bias;
  int64_t first = 0;  // its first column, among those of all the matrices with this input
  int64_t columns = 0;

  bool has_column(int64_t column) const { return column >= first && column < first + columns; }
};

// Rows of Q and K are in the order in which RoPE turns neighbours.
struct Layer {
  Array attention_norm;
  std::vector<Projection> qkv;
  Array q_norm;
  Array k_norm;
  Projection attention_out;

  Array feed_forward_norm;
  std::vector<Projection> gate_up;  // one whose rows alternate, or two
  Projection down;
};

// Never changes once it is loaded.
struct Weights {
  tw_device device = {};
  Settings settings;
  int64_t vocabulary_size = 0;
  std::vector<int32_t> end_tokens;
  uint64_t bytes = 0;

  DType attention_type = DType::f16;  // of Q, the cache and attention's output
  DType gated_type = DType::f32;

  Array frequencies;
  double rope_magnitude = 1;
  Projection embedding;
  std::vector<Layer> layers;
  Array output_norm;
  Projection output;

  int64_t cache_bytes_per_token() const {
    return 2 * settings.layers * settings.kv_width() * info(attention_type).size;
  }
};

std::shared_ptr<const Weights> load_weights(const std::string& path, tw_device device);

}  // namespace tw::model
