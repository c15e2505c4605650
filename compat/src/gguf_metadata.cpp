// A GGUF file's metadata.
#include <cstring>
#include <type_traits>

#include "gguf_file.h"
#include "status.h"

using namespace tc;

namespace {

const tc_gguf_file::Entry* find(const tc_gguf_file* file, const char* key, bool is_array) {
  if (file == nullptr || key == nullptr) {
    return nullptr;
  }
  const auto found = file->entries.find(key);
  const bool fits =
      found != file->entries.end() && (found->second.stored->is_array != 0) == is_array;
  return fits ? &found->second : nullptr;
}

template <class Stored, class Number>
Number load(const tw_gguf_entry& entry, uint64_t index, Number fallback) {
  if constexpr (std::is_floating_point_v<Stored> && std::is_integral_v<Number>) {
    return fallback;
  } else {
    Stored value;
    std::memcpy(&value, static_cast<const char*>(entry.values) + index * sizeof value,
                sizeof value);
    return static_cast<Number>(value);
  }
}

template <class Number>
Number number_at(const tc_gguf_file::Entry* found, uint64_t index, Number fallback) {
  if (found == nullptr || index >= found->stored->count) {
    return fallback;
  }
  const tw_gguf_entry& entry = *found->stored;
  switch (entry.type) {
    case TW_GGUF_BOOL:  // a number only in an array
      return entry.is_array != 0 ? load<uint8_t>(entry, index, fallback) : fallback;
    case TW_GGUF_U8:
      return load<uint8_t>(entry, index, fallback);
    case TW_GGUF_I8:
      return load<int8_t>(entry, index, fallback);
    case TW_GGUF_U16:
      return load<uint16_t>(entry, index, fallback);
    case TW_GGUF_I16:
      return load<int16_t>(entry, index, fallback);
    case TW_GGUF_U32:
      return load<uint32_t>(entry, index, fallback);
    case TW_GGUF_I32:
      return load<int32_t>(entry, index, fallback);
    case TW_GGUF_U64:
      return load<uint64_t>(entry, index, fallback);
    case TW_GGUF_I64:
      return load<int64_t>(entry, index, fallback);
    case TW_GGUF_F32:
      return load<float>(entry, index, fallback);
    case TW_GGUF_F64:
      return load<double>(entry, index, fallback);
    default:
      return fallback;
  }
}

}  // namespace

uint64_t tc_gguf_metadata_count(const tc_gguf_file* file) {
  return file == nullptr ? 0 : file->stored->entry_count;
}

const char* tc_gguf_meta_get_str(const tc_gguf_file* file, const char* key) {
  const auto* entry = find(file, key, false);
  return entry != nullptr && entry->stored->type == TW_GGUF_STRING ? entry->text.c_str() : nullptr;
}

int64_t tc_gguf_meta_get_i64(const tc_gguf_file* file, const char* key, int64_t fallback) {
  return number_at(find(file, key, false), 0, fallback);
}

double tc_gguf_meta_get_f64(const tc_gguf_file* file, const char* key, double fallback) {
  return number_at(find(file, key, false), 0, fallback);
}

uint64_t tc_gguf_meta_array_count(const tc_gguf_file* file, const char* key) {
  const auto* entry = find(file, key, true);
  return entry == nullptr ? 0 : entry->stored->count;
}

int64_t tc_gguf_meta_array_get_i64(const tc_gguf_file* file, const char* key, uint64_t index,
                                   int64_t fallback) {
  return number_at(find(file, key, true), index, fallback);
}

double tc_gguf_meta_array_get_f64(const tc_gguf_file* file, const char* key, uint64_t index,
                                  double fallback) {
  return number_at(find(file, key, true), index, fallback);
}

tc_status_t tc_gguf_meta_array_get_str(const tc_gguf_file* file, const char* key, uint64_t index,
                                       const char** text, size_t* length) {
  return guard([&] {
    given(text) = nullptr;
    given(length) = 0;
    const auto* entry = find(file, key, true);
    require(
        entry != nullptr && entry->stored->type == TW_GGUF_STRING && index < entry->stored->count,
        "there is no such string");
    const tw_text found = static_cast<const tw_text*>(entry->stored->values)[index];
    *text = found.data;
    *length = found.size;
  });
}

tc_status_t tc_gguf_get_llama_config(const tc_gguf_file* file, tc_gguf_llama_config* config) {
  return guard([&] {
    const char* family = tc_gguf_meta_get_str(file, "general.architecture");
    require(family != nullptr && std::string_view(family) == "llama", "the model is no llama");
    const auto value = [&](const std::string& key, auto fallback) {
      return number_at(find(file, ("llama." + key).c_str(), false), 0, fallback);
    };
    constexpr int64_t none = 0;
    const int64_t heads = value("attention.head_count", none);
    given(config) = {
        .context_length = value("context_length", none),
        .embedding_length = value("embedding_length", none),
        .feed_forward_length = value("feed_forward_length", none),
        .block_count = value("block_count", none),
        .attention_head_count = heads,
        .attention_head_count_kv = value("attention.head_count_kv", heads),
        .rope_dimension_count = value("rope.dimension_count", none),
        .vocab_size = static_cast<int64_t>(tc_gguf_meta_array_count(file, "tokenizer.ggml.tokens")),
        .rms_norm_epsilon = value("attention.layer_norm_rms_epsilon", 1e-5),
        .rope_freq_base = value("rope.freq_base", 1e4),
        .rope_freq_scale = value("rope.freq_scale", 1.0)};
  });
}
