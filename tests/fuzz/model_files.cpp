// The files of a language model.
#include <algorithm>
#include <numeric>

#include "model/quantize/source.h"
#include "model/run/settings.h"
#include "model/tokenizer/tokenizer.h"
#include "parsers.h"

namespace tw::fuzz {
namespace {

// The sanitizer does not watch the ends of a mapped file.
void use_tensors(std::span<const model::StoredTensor> tensors, std::string_view file) {
  size_t total = 0;
  for (const model::StoredTensor& tensor : tensors) {
    const auto offset = static_cast<size_t>(tensor.data - file.data());
    total += tensor.bytes();
    expect(offset <= file.size() && tensor.bytes() <= file.size() - offset && total <= file.size(),
           "each tensor has bytes of its own in the file");
    if (tensor.type->decode != nullptr) {
      std::vector<float> values(tensor.count());
      tensor.type->decode(tensor.data, tensor.count() / tensor.type->block_size, values.data());
    }
  }
}

void use_vocabulary(const model::Metadata& metadata, std::string_view text) {
  const model::Tokenizer tokenizer(metadata);
  std::vector<int32_t> every(tokenizer.tokens().size());
  std::iota(every.begin(), every.end(), 0);
  model::Decoder(tokenizer, {.skip_special = text.size() % 2 == 0}).push(every, true);
  for (const std::string_view sample : {std::string_view("<s>the cat  ate 12\n🦙</s>"), text}) {
    const auto ids = tokenizer.encode(sample, {.add_special = true, .parse_special = true});
    const auto is_known = [&](int32_t id) { return id >= 0 && id < std::ssize(every); };
    expect(std::ranges::all_of(ids, is_known), "tokens are those of the vocabulary");
    model::Decoder(tokenizer, {}).push(ids, true);
  }
}

}  // namespace

void gguf(std::string_view bytes) {
  const auto unknown =
      bytes.size() % 2 == 0 ? model::UnknownTypes::refuse : model::UnknownTypes::keep;
  const model::Gguf file = model::read_gguf(saved("model.gguf", bytes), unknown);
  use_tensors(file.tensors, file.files[0].bytes());
  unless_refused([&] { model::read_end_tokens(file.metadata); });
  model::read_rope(file.metadata, model::read_settings(file.metadata), {});
}

void safetensors(std::string_view bytes) {
  std::vector<model::MappedFile> files;
  const auto tensors =
      model::read_safetensors(saved("model.safetensors", bytes).parent_path(), files);
  use_tensors(tensors, files[0].bytes());
}

void tokenizer(std::string_view bytes) {
  // Either format may end in bytes that it does not read.
  const std::string_view text = bytes.substr(bytes.rfind('\0') + 1);
  if (bytes.starts_with("GGUF")) {
    use_vocabulary(model::read_gguf(saved("model.gguf", bytes)).metadata, text);
    return;
  }
  constexpr int64_t embeddings = 40;
  const size_t end = bytes.find('\0');
  saved("tokenizer_config.json", bytes.substr(end + 1));
  model::Metadata metadata;
  model::add_vocabulary(saved("tokenizer.json", bytes.substr(0, end)).parent_path(), embeddings,
                        metadata);
  use_vocabulary(metadata, text);
}

}  // namespace tw::fuzz
