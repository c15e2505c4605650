// Gives a Hugging Face model's tensors their GGUF names, and holds each against the config.
#include <map>

#include "model/quantize/config.h"
#include "model/quantize/source.h"
#include "os/files.h"

namespace tw::model {
namespace {

class Renamer {
 public:
  Renamer(const std::vector<StoredTensor>& tensors, Source& source) : source_(&source) {
    require_distinct_names(tensors);
    for (const StoredTensor& tensor : tensors) {
      // Old checkpoints hold RoPE's frequencies, which follow from the config.
      if (!tensor.name.ends_with(".rotary_emb.inv_freq")) {
        left_.emplace(tensor.name, tensor);
      }
    }
  }

  // Takes a module's weight, and its bias if it has one.
  void take(const std::string& from, const std::string& to, const std::vector<int64_t>& shape,
            int64_t interleaved_head = 0) {
    take_tensor(from + ".weight", {{to + ".weight", nullptr, shape}, interleaved_head});
    if (left_.contains(from + ".bias")) {
      take_tensor(from + ".bias", {{to + ".bias", nullptr, {shape[0]}}, interleaved_head});
    }
  }

  bool has(const std::string& name) const { return left_.contains(name); }

  void require_all_taken() const {
    if (!left_.empty()) {
      fail(TW_ERROR_FORMAT, "tensor {:?} is no part of this architecture", left_.begin()->first);
    }
  }

 private:
  void take_tensor(const std::string& name, SourceTensor wanted) {
    const auto found = left_.extract(name);
    if (found.empty()) {
      fail(TW_ERROR_FORMAT, "tensor {} is missing", name);
    }
    if (found.mapped().shape != wanted.shape) {
      fail(TW_ERROR_FORMAT, "tensor {} has the shape {}; config.json gives {}", name,
           found.mapped().shape, wanted.shape);
    }
    wanted.type = found.mapped().type;
    wanted.data = found.mapped().data;
    source_->tensors.push_back(std::move(wanted));
  }

  Source* source_;
  std::map<std::string, StoredTensor> left_;
};

void take_layer(Renamer& renamer, const Config& config, uint32_t layer) {
  const std::string from = fmt::format("model.layers.{}.", layer);
  const std::string to = fmt::format("blk.{}.", layer);
  const int64_t width = config.width;
  const int64_t head = config.head_size;
  const int64_t inner = config.feed_forward_width;
  // RoPE turns element i with i + head / 2 in Hugging Face's models, but neighbours in a GGUF
  // llama.
  const int64_t turned = config.architecture == "llama" ? head : 0;
  renamer.take(from + "input_layernorm", to + "attn_norm", {width});
  renamer.take(from + "self_attn.q_proj", to + "attn_q", {config.heads * head, width}, turned);
  renamer.take(from + "self_attn.k_proj", to + "attn_k", {config.kv_heads * head, width}, turned);
  renamer.take(from + "self_attn.v_proj", to + "attn_v", {config.kv_heads * head, width});
  renamer.take(from + "self_attn.o_proj", to + "attn_output", {width, config.heads * head});
  if (config.architecture == "qwen3") {
    renamer.take(from + "self_attn.q_norm", to + "attn_q_norm", {head});
    renamer.take(from + "self_attn.k_norm", to + "attn_k_norm", {head});
  }
  renamer.take(from + "post_attention_layernorm", to + "ffn_norm", {width});
  renamer.take(from + "mlp.gate_proj", to + "ffn_gate", {inner, width});
  renamer.take(from + "mlp.up_proj", to + "ffn_up", {inner, width});
  renamer.take(from + "mlp.down_proj", to + "ffn_down", {width, inner});
}

}  // namespace

Source read_hugging_face(const std::filesystem::path& folder) {
  Source source;
  const Config config = read_config(os::text_of(folder / "config.json"), source.metadata);
  const std::vector<StoredTensor> tensors = read_safetensors(folder, source.files);
  reading(os::text_of(folder), [&] {
    Renamer renamer(tensors, source);
    renamer.take("model.embed_tokens", "token_embd", {config.token_count, config.width});
    for (uint32_t layer = 0; layer < config.layers; ++layer) {
      take_layer(renamer, config, layer);
    }
    renamer.take("model.norm", "output_norm", {config.width});
    if (!config.ties_embeddings || renamer.has("lm_head.weight")) {
      renamer.take("lm_head", "output", {config.token_count, config.width});
    }
    renamer.require_all_taken();
  });
  if (!config.rope_factors.empty()) {
    source.rope_factors = config.rope_factors;
    source.tensors.push_back({{.name = "rope_freqs.weight",
                               .type = &weight_type_named("f32"),
                               .shape = {std::ssize(source.rope_factors)},
                               .data = reinterpret_cast<const char*>(source.rope_factors.data())}});
  }
  add_vocabulary(folder, config.token_count, source.metadata);
  return source;
}

}  // namespace tw::model
