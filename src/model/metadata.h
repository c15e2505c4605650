// The keys and typed values with which a GGUF file describes its model.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/error.h"
#include "tilewright/gguf.h"

namespace tw::model {

// What stands in a file in place of a value's type, before the type and count of its elements.
constexpr uint32_t array_marker = 9;

// Calls `function` with a value of the C++ type of a number. A bool is a byte.
template <class Function>
auto with_number_type(uint32_t type, const Function& function) {
  switch (type) {
    case TW_GGUF_U8:
    case TW_GGUF_BOOL:
      return function(uint8_t{});
    case TW_GGUF_I8:
      return function(int8_t{});
    case TW_GGUF_U16:
      return function(uint16_t{});
    case TW_GGUF_I16:
      return function(int16_t{});
    case TW_GGUF_U32:
      return function(uint32_t{});
    case TW_GGUF_I32:
      return function(int32_t{});
    case TW_GGUF_U64:
      return function(uint64_t{});
    case TW_GGUF_I64:
      return function(int64_t{});
    case TW_GGUF_F32:
      return function(float{});
    case TW_GGUF_F64:
      return function(double{});
    default:
      fail(TW_ERROR_FORMAT, "a metadata value has the unknown type {}", type);
  }
}

size_t number_size(uint32_t type);

struct Entry {
  std::string key;
  uint32_t type = TW_GGUF_STRING;  // of the elements, in an array
  bool is_array = false;
  std::vector<char> numbers = {};  // their bytes, aligned for any type
  std::vector<std::string> strings = {};

  size_t count() const;
  std::string type_name() const;  // "u32", "string[]"

  template <class T>
  T number(size_t index) const {
    return with_number_type(type, [&]<class Stored>(Stored) {
      return static_cast<T>(reinterpret_cast<const Stored*>(numbers.data())[index]);
    });
  }
};

Entry entry_of(std::string key, bool value);
Entry entry_of(std::string key, uint32_t value);
Entry entry_of(std::string key, float value);
Entry entry_of(std::string key, std::string value);
Entry entry_of(std::string key, const std::vector<int32_t>& values);
Entry entry_of(std::string key, const std::vector<float>& values);
Entry entry_of(std::string key, std::vector<std::string> values);

// Entries in the file's order, each key once.
class Metadata {
 public:
  void add(Entry entry);
  const std::vector<Entry>& entries() const { return entries_; }

  // These give nothing if the key is absent, and fail if its value is of another type.
  const Entry* find(const std::string& key, std::string_view type_name) const;
  std::optional<int64_t> integer(const std::string& key) const;  // of any width, or a bool

  const Entry& require(const std::string& key, std::string_view type_name) const;

 private:
  const Entry* find(const std::string& key) const;

  std::vector<Entry> entries_;
  std::unordered_map<std::string, size_t> index_;
};

}  // namespace tw::model
