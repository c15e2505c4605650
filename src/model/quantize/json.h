// Reading the JSON of a Hugging Face folder.
#pragma once

#include <nlohmann/json.hpp>

#include "model/files.h"

namespace tw::model {

using Json = nlohmann::json;

Json parse_json(std::string_view text);

// Null if there is no such member.
const Json& member(const Json& object, const char* key);

// From 0 to 2^63 - 1. The library's own conversion would cut a fraction, and wrap around.
int64_t whole_number(const Json& value, std::string_view what);

// Calls body(json) with a file's contents. Any fault in them is reported with the file's name.
template <class Body>
auto with_json(const std::string& path, std::string_view text, const Body& body) {
  return reading(path, [&] {
    try {
      return body(parse_json(text));
    } catch (const Json::exception& error) {
      fail(TW_ERROR_FORMAT, "unexpected JSON: {:?}", std::string_view(error.what()));
    }
  });
}

template <class Body>
auto with_json(const std::string& path, const Body& body) {
  return with_json(path, MappedFile(path).bytes(), body);
}

}  // namespace tw::model
