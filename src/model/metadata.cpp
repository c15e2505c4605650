#include "model/metadata.h"

#include <array>

namespace tw::model {
namespace {

template <class T>
std::vector<char> bytes_of(const T* values, size_t count) {
  return {reinterpret_cast<const char*>(values), reinterpret_cast<const char*>(values + count)};
}

}  // namespace

size_t number_size(uint32_t type) {
  return with_number_type(type, [](auto number) { return sizeof(number); });
}

size_t Entry::count() const {
  return type == TW_GGUF_STRING ? strings.size() : numbers.size() / number_size(type);
}

std::string Entry::type_name() const {
  constexpr std::array names = {"u8",   "i8",     "u16", "i16", "u32", "i32", "f32",
                                "bool", "string", "",    "u64", "i64", "f64"};
  return std::string(names.at(type)) + (is_array ? "[]" : "");
}

Entry entry_of(std::string key, bool value) {
  return {std::move(key), TW_GGUF_BOOL, false, bytes_of(&value, 1)};
}

Entry entry_of(std::string key, uint32_t value) {
  return {std::move(key), TW_GGUF_U32, false, bytes_of(&value, 1)};
}

Entry entry_of(std::string key, float value) {
  return {std::move(key), TW_GGUF_F32, false, bytes_of(&value, 1)};
}

Entry entry_of(std::string key, std::string value) {
  return {std::move(key), TW_GGUF_STRING, false, {}, {std::move(value)}};
}

Entry entry_of(std::string key, const std::vector<int32_t>& values) {
  return {std::move(key), TW_GGUF_I32, true, bytes_of(values.data(), values.size())};
}

Entry entry_of(std::string key, const std::vector<float>& values) {
  return {std::move(key), TW_GGUF_F32, true, bytes_of(values.data(), values.size())};
}

Entry entry_of(std::string key, std::vector<std::string> values) {
  return {std::move(key), TW_GGUF_STRING, true, {}, std::move(values)};
}

void Metadata::add(Entry entry) {
  if (!index_.emplace(entry.key, entries_.size()).second) {
    fail(TW_ERROR_FORMAT, "the key {:?} appears twice", entry.key);
  }
  entries_.push_back(std::move(entry));
}

const Entry* Metadata::find(const std::string& key) const {
  const auto found = index_.find(key);
  return found == index_.end() ? nullptr : &entries_[found->second];
}

const Entry* Metadata::find(const std::string& key, std::string_view type_name) const {
  const Entry* entry = find(key);
  if (entry != nullptr && entry->type_name() != type_name) {
    fail(TW_ERROR_FORMAT, "{} has the type {}; expected {}", key, entry->type_name(), type_name);
  }
  return entry;
}

std::optional<int64_t> Metadata::integer(const std::string& key) const {
  const Entry* entry = find(key);
  if (entry == nullptr) {
    return std::nullopt;
  }
  const uint32_t type = entry->type;
  if (entry->is_array || type == TW_GGUF_STRING || type == TW_GGUF_F32 || type == TW_GGUF_F64) {
    fail(TW_ERROR_FORMAT, "{} has the type {}; expected an integer", key, entry->type_name());
  }
  return entry->number<int64_t>(0);
}

const Entry& Metadata::require(const std::string& key, std::string_view type_name) const {
  const Entry* entry = find(key, type_name);
  if (entry == nullptr) {
    fail(TW_ERROR_FORMAT, "the metadata has no {}", key);
  }
  return *entry;
}

}  // namespace tw::model
