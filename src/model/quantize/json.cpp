#include "model/quantize/json.h"

#include "model/gguf.h"

namespace tw::model {
namespace {

// The library parses any depth, but copies, compares and prints by recursion.
void require_shallow(const Json& json, size_t depth) {
  require_at_most(depth, 64, "the JSON's nesting");
  if (json.is_structured()) {
    for (const Json& child : json) {
      require_shallow(child, depth + 1);
    }
  }
}

}  // namespace

Json parse_json(std::string_view text) {
  require_at_most(text.size(), max_header_bytes, "the JSON's size");
  if (!text.starts_with('{')) {
    refuse_failed_download(text);
  }
  Json json = Json::parse(text);
  require_shallow(json, 0);
  return json;
}

const Json& member(const Json& object, const char* key) {
  static const Json null;
  const auto found = object.find(key);
  return found == object.end() ? null : *found;
}

}  // namespace tw::model
