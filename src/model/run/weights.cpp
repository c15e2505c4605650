// Loading has two stages, so that a bad file or too little memory is reported at once: every tensor
// is found and checked, and only then are they packed.
#include "model/run/weights.h"

#include <algorithm>
#include <future>
#include <map>

#include "core/device.h"
#include "model/run/packing.h"
#include "tilewright/sample.h"

namespace tw::model {
namespace {

// The file's tensors that no part of the model has claimed yet.
class Tensors {
 public:
  explicit Tensors(std::span<const StoredTensor> tensors) {
    for (const StoredTensor& tensor : tensors) {
      left_.emplace(tensor.name, &tensor);
    }
  }

  const StoredTensor* find(const std::string& name) const {
    const auto found = left_.find(name);
    return found == left_.end() ? nullptr : found->second;
  }

  const StoredTensor* take_optional(const std::string& name, const std::vector<int64_t>& shape) {
    const StoredTensor* tensor = find(name);
    if (tensor != nullptr && tensor->shape != shape) {
      fail(TW_ERROR_FORMAT, "tensor {} has the shape {}; the metadata gives {}", name,
           tensor->shape, shape);
    }
    left_.erase(name);
    return tensor;
  }

  const StoredTensor* take(const std::string& name, const std::vector<int64_t>& shape) {
    if (find(name) == nullptr) {
      fail(TW_ERROR_FORMAT, "tensor {} is missing", name);
    }
    return take_optional(name, shape);
  }

  StoredLinear take_linear(const std::string& name, int64_t n, int64_t k, RowOrder order = {}) {
    return {take(name + ".weight", {n, k}), take_optional(name + ".bias", {n}), order};
  }

  void require_all_taken() const {
    if (!left_.empty()) {
      fail(TW_ERROR_FORMAT, "tensor {:?} is no part of this architecture", left_.begin()->first);
    }
  }

 private:
  std::map<std::string_view, const StoredTensor*> left_;
};

struct StoredLayer {
  const StoredTensor* attention_norm = nullptr;
  std::array<StoredLinear, 3> qkv;
  StoredLinear attention_out;
  const StoredTensor* feed_forward_norm = nullptr;
  std::array<StoredLinear, 2> gate_up;
  StoredLinear down;
  const StoredTensor* q_norm = nullptr;
  const StoredTensor* k_norm = nullptr;
};

struct StoredModel {
  StoredLinear embedding;
  std::vector<StoredLayer> layers;
  const StoredTensor* output_norm = nullptr;
  std::optional<StoredLinear> output;  // absent if it is the embedding
  const StoredTensor* rope_divisors = nullptr;
};

StoredLayer take_layer(Tensors& tensors, const Settings& settings, int64_t index) {
  const std::string block = fmt::format("blk.{}.", index);
  const int64_t width = settings.width;
  const int64_t inner = settings.feed_forward_width;
  const RowOrder turned = {settings.head_size,
                           settings.architecture.rope_pairs_halves ? settings.rope_size / 2 : 0};
  StoredLayer layer = {
      .attention_norm = tensors.take(block + "attn_norm.weight", {width}),
      .qkv = {tensors.take_linear(block + "attn_q", settings.query_width(), width, turned),
              tensors.take_linear(block + "attn_k", settings.kv_width(), width, turned),
              tensors.take_linear(block + "attn_v", settings.kv_width(), width)},
      .attention_out = tensors.take_linear(block + "attn_output", width, settings.query_width()),
      .feed_forward_norm = tensors.take(block + "ffn_norm.weight", {width}),
      .gate_up = {tensors.take_linear(block + "ffn_gate", inner, width),
                  tensors.take_linear(block + "ffn_up", inner, width)},
      .down = tensors.take_linear(block + "ffn_down", width, inner)};
  if (settings.architecture.normalizes_heads) {
    layer.q_norm = tensors.take(block + "attn_q_norm.weight", {settings.head_size});
    layer.k_norm = tensors.take(block + "attn_k_norm.weight", {settings.head_size});
  }
  return layer;
}

StoredModel take_model(Tensors tensors, const Settings& settings) {
  const StoredTensor* table = tensors.find("token_embd.weight");
  const int64_t tokens = table == nullptr || table->shape.empty() ? 0 : table->shape[0];
  require_at_most(tokens, TW_MAX_SAMPLE_SIZE, "the number of tokens");
  StoredModel model;
  model.embedding = {tensors.take("token_embd.weight", {tokens, settings.width})};
  for (int64_t index = 0; index < settings.layers; ++index) {
    model.layers.push_back(take_layer(tensors, settings, index));
  }
  model.output_norm = tensors.take("output_norm.weight", {settings.width});
  if (tensors.find("output.weight") != nullptr) {
    model.output = tensors.take_linear("output", tokens, settings.width);
  }
  model.rope_divisors = tensors.take_optional("rope_freqs.weight", {settings.rope_size / 2});
  tensors.require_all_taken();
  return model;
}

Layer pack_layer(const Stream& stream, const StoredLayer& stored) {
  const auto head_norm = [&](const StoredTensor* tensor) {
    return tensor == nullptr ? Array{} : stream.upload(values_of(*tensor, stored.qkv[0].order));
  };
  return {.attention_norm = stream.upload(values_of(*stored.attention_norm)),
          .qkv = pack_runs(stream, stored.qkv, Joining::stacked),
          .q_norm = head_norm(stored.q_norm),
          .k_norm = head_norm(stored.k_norm),
          .attention_out = pack(stream, {&stored.attention_out, 1}),
          .feed_forward_norm = stream.upload(values_of(*stored.feed_forward_norm)),
          .gate_up = pack_runs(stream, stored.gate_up, Joining::alternating),
          .down = pack(stream, {&stored.down, 1})};
}

// The largest matrices go first: each is held twice while it is packed.
void pack_model(const Stream& stream, const StoredModel& stored, Weights& weights) {
  weights.embedding = pack(stream, {&stored.embedding, 1});
  weights.output = stored.output ? pack(stream, {&*stored.output, 1}) : weights.embedding;
  weights.output_norm = stream.upload(values_of(*stored.output_norm));
  // The CPU packs each matrix on all its cores. For a GPU, one thread's copies would be the limit.
  const size_t threads = stream.is_gpu() ? 4 : 1;
  weights.layers.resize(stored.layers.size());
  const auto pack_share = [&](size_t first) {
    const Stream own(weights.device);
    for (size_t index = first; index < stored.layers.size(); index += threads) {
      weights.layers[index] = pack_layer(own, stored.layers[index]);
    }
  };
  std::vector<std::future<void>> helpers;
  for (size_t first = 1; first < threads; ++first) {
    helpers.push_back(std::async(std::launch::async, pack_share, first));
  }
  pack_share(0);
  std::ranges::for_each(helpers, &std::future<void>::get);
}

void choose_types(const StoredLayer& layer, bool is_gpu, Weights& weights) {
  const bool is_f32 = layer.qkv[0].matrix->type == &weight_type_named("f32");
  weights.attention_type = is_f32 ? DType::f32 : DType::f16;
  // The gate's products can pass the range of f16.
  const bool is_quantized = layer.down.matrix->type->block_size > 1;
  weights.gated_type = is_gpu && is_quantized ? DType::bf16 : DType::f32;
}

}  // namespace

std::shared_ptr<const Weights> load_weights(const std::string& path, tw_device device) {
  const Gguf file = read_gguf(path);
  return reading(path, [&] {
    const auto weights = std::make_shared<Weights>();
    weights->device = device;
    weights->settings = read_settings(file.metadata);
    weights->end_tokens = read_end_tokens(file.metadata);
    const StoredModel stored = take_model(Tensors(file.tensors), weights->settings);
    const Rope rope = read_rope(
        file.metadata, weights->settings,
        stored.rope_divisors == nullptr ? std::vector<float>() : values_of(*stored.rope_divisors));
    weights->vocabulary_size = stored.embedding.matrix->shape[0];
    for (const StoredTensor& tensor : file.tensors) {
      weights->bytes += tensor.bytes();
    }

    const Stream stream(device);
    if (const uint64_t free = stream.backend().free_memory(); weights->bytes > free) {
      fail(TW_ERROR_MEMORY, "{:?} is too large for {}: its weights take {}, and {} are free", path,
           device_name(device), bytes_text(weights->bytes), bytes_text(free));
    }
    choose_types(stored.layers[0], stream.is_gpu(), *weights);
    weights->frequencies = stream.upload(rope.frequencies);
    weights->rope_magnitude = rope.magnitude;
    pack_model(stream, stored, *weights);
    return weights;
  });
}

}  // namespace tw::model
