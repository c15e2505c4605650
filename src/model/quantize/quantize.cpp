// Quantising's C functions. tw_quantize picks each tensor's type, and streams it from the source to
// the new file.
#include "tilewright/quantize.h"

#include <algorithm>
#include <array>

#include "model/arguments.h"
#include "model/quantize/encoders.h"
#include "model/quantize/source.h"
#include "os/files.h"

namespace tw::model {
namespace {

// In weights, and whole blocks of any type: what is written at once.
constexpr int64_t batch_size = 1 << 22;

Source read_source(const std::string& path) {
  if (std::error_code ignored; std::filesystem::is_directory(os::path_of(path), ignored)) {
    return read_hugging_face(os::path_of(path));
  }
  Gguf gguf = read_gguf(path);
  Source source{std::move(gguf.metadata), {}, std::move(gguf.files), {}};
  for (StoredTensor& tensor : gguf.tensors) {
    source.tensors.push_back({std::move(tensor)});
  }
  return source;
}

// By name, since other matrices, such as routers and convolutions, must keep their type.
bool is_main_matrix(const StoredTensor& tensor) {
  constexpr std::array modules = {
      "token_embd",    "output",         "attn_q",       "attn_k",
      "attn_v",        "attn_qkv",       "attn_output",  "ffn_gate",
      "ffn_up",        "ffn_down",       "ffn_up_exps",  "ffn_gate_exps",
      "ffn_down_exps", "ffn_gate_shexp", "ffn_up_shexp", "ffn_down_shexp"};
  const std::string name = "." + tensor.name;
  return tensor.shape.size() >= 2 && std::ranges::any_of(modules, [&](const char* module) {
           return name.ends_with(fmt::format(".{}.weight", module));
         });
}

// Nothing, for a tensor that is copied as it is. A type only ever gives way to a finer one.
const Encoder* choose_encoder(const SourceTensor& tensor, const Encoder& asked, bool gives_logits) {
  std::string_view name = asked.name;
  if (!is_main_matrix(tensor)) {
    // Readers expect norms and biases in f32.
    if (tensor.shape.size() != 1) {
      return nullptr;
    }
    name = "f32";
  }
  // No later layer averages out an error in the logits.
  if (gives_logits && (name == "q4_0" || name == "q5_0" || name == "q4_k")) {
    name = "q6_k";
  }
  const auto fits = [&] { return tensor.shape.back() % weight_type_named(name).block_size == 0; };
  if (!fits()) {
    name = name == "q4_k" ? "q5_0" : "q8_0";
  }
  if (!fits()) {
    name = tensor.type->name;
  }
  return name == tensor.type->name && tensor.interleaved_head == 0 ? nullptr : &encoder_named(name);
}

// The weights that belong from `first` on in the new file.
void gather(const SourceTensor& tensor, int64_t first, std::span<float> out) {
  const WeightType& type = *tensor.type;
  const int64_t head = tensor.interleaved_head;
  const int64_t row_size = head == 0 ? tensor.count() : tensor.count() / tensor.shape[0];
  while (!out.empty()) {
    const int64_t row = first / row_size;
    const int64_t column = first % row_size;
    const int64_t from = head == 0 ? 0 : row / head * head + row % 2 * head / 2 + row % head / 2;
    const int64_t count = std::min(std::ssize(out), row_size - column);
    type.decode(tensor.data + type.bytes_of(from * row_size + column), count / type.block_size,
                out.data());
    first += count;
    out = out.subspan(count);
  }
}

std::string encode_batch(const SourceTensor& tensor, const Encoder& encoder, int64_t first,
                         int64_t count) {
  const WeightType& type = encoder.type();
  std::string bytes(type.bytes_of(count), '\0');
  const auto read = [&](int64_t start, std::span<float> weights) {
    gather(tensor, first + start, weights);
  };
  if (!encode_in_parallel(encoder, count, read, bytes.data())) {
    fail(TW_ERROR_FORMAT, "tensor {:?} has a NaN or a weight past {}, which {} cannot hold",
         tensor.name, largest_f16, type.name);
  }
  return bytes;
}

Metadata with_file_type(const Metadata& given, const Encoder& encoder) {
  Metadata metadata;
  for (const Entry& entry : given.entries()) {
    if (entry.key != "general.file_type" && entry.key != "general.quantization_version") {
      metadata.add(entry);
    }
  }
  metadata.add(entry_of("general.file_type", encoder.file_type));
  metadata.add(entry_of("general.quantization_version", uint32_t{2}));
  return metadata;
}

void quantize(const Source& source, const std::string& out, const Encoder& asked,
              const std::function<void(const tw_quantize_progress&)>& report) {
  const bool is_tied =
      std::ranges::count(source.tensors, "output.weight", &StoredTensor::name) == 0;
  std::vector<const Encoder*> encoders;
  std::vector<StoredTensor> planned;
  int64_t total = 0;
  for (const SourceTensor& tensor : source.tensors) {
    const bool gives_logits = tensor.name == (is_tied ? "token_embd.weight" : "output.weight");
    const Encoder* encoder = encoders.emplace_back(choose_encoder(tensor, asked, gives_logits));
    planned.push_back(
        {tensor.name, encoder == nullptr ? tensor.type : &encoder->type(), tensor.shape});
    total += tensor.count();
  }

  int64_t done = 0;
  const auto write_tensor = [&](size_t index, OutputFile& file) {
    const SourceTensor& tensor = source.tensors[index];
    const WeightType& type = *planned[index].type;
    for (int64_t first = 0; first < tensor.count(); first += batch_size) {
      const int64_t count = std::min(batch_size, tensor.count() - first);
      if (encoders[index] == nullptr) {
        file.write(std::string_view(tensor.data + type.bytes_of(first), type.bytes_of(count)));
      } else {
        file.write(encode_batch(tensor, *encoders[index], first, count));
      }
      done += count;
      report({{tensor.name.data(), tensor.name.size()}, type.name, done, total});
    }
  };
  write_gguf(out, with_file_type(source.metadata, asked), planned, write_tensor);
}

void encode_array(const Encoder& encoder, const float* weights, size_t count, void* blocks,
                  size_t bytes) {
  const std::span given = require_array(weights, count, "weights");
  const std::span out = require_array(static_cast<char*>(blocks), bytes, "blocks");
  const WeightType& stored = encoder.type();
  if (count % stored.block_size != 0 || stored.bytes_of(std::ssize(given)) != std::ssize(out)) {
    fail(TW_ERROR_ARGUMENT, "count is {} and bytes is {}; expected {} and {} for each block", count,
         bytes, stored.block_size, stored.block_bytes);
  }
  const auto read = [&](int64_t first, std::span<float> piece) {
    std::ranges::copy(given.subspan(first, piece.size()), piece.begin());
  };
  if (!encode_in_parallel(encoder, std::ssize(given), read, out.data())) {
    fail(TW_ERROR_ARGUMENT, "weights has a NaN or a value past {}, which {} cannot hold",
         largest_f16, stored.name);
  }
}

}  // namespace
}  // namespace tw::model

tw_status tw_quantize(const char* source, const char* out, const char* type,
                      tw_quantize_callback callback, void* user) {
  using namespace tw::model;
  return tw::api::guard([&] {
    const Encoder& encoder = encoder_named(require_string(type, "type"));
    const std::string out_path = require_string(out, "out");
    const Source model = read_source(require_string(source, "source"));
    for (const MappedFile& file : model.files) {
      if (std::error_code ignored; std::filesystem::equivalent(
              tw::os::path_of(file.path()), tw::os::path_of(out_path), ignored)) {
        tw::fail(TW_ERROR_ARGUMENT, "{:?} holds the source's weights, which would be lost",
                 out_path);
      }
    }
    quantize(model, out_path, encoder, [&](const tw_quantize_progress& progress) {
      if (callback != nullptr && callback(user, &progress) != 0) {
        tw::fail(TW_ERROR_STOPPED, "stopped; {:?} was not written", out_path);
      }
    });
  });
}

tw_status tw_block_sizes(const char* type, int64_t* weights, int64_t* bytes) {
  return tw::api::guard([&] {
    const tw::WeightType& named = tw::weight_type_named(tw::model::require_string(type, "type"));
    tw::api::require_pointer(weights, "weights") = named.block_size;
    tw::api::require_pointer(bytes, "bytes") = named.block_bytes;
  });
}

tw_status tw_quantize_weights(const char* type, const float* weights, size_t count, void* blocks,
                              size_t bytes) {
  using namespace tw::model;
  return tw::api::guard([&] {
    encode_array(encoder_named(require_string(type, "type")), weights, count, blocks, bytes);
  });
}

tw_status tw_quantize_weights_by_peak(const char* type, const float* weights, size_t count,
                                      void* blocks, size_t bytes) {
  using namespace tw::model;
  return tw::api::guard([&] {
    encode_array(peak_encoder_named(require_string(type, "type")), weights, count, blocks, bytes);
  });
}
