#include "model/quantize/json.h"

#include "model/gguf.h"

namespace tw::model {
namespace {

// Goes through a text before its tree is built, as a value of two bytes can take a hundred there.
// The library parses any depth, but copies, compares and prints by recursion.
class Limits final : public Json::json_sax_t {
 public:
  bool null() override { return count(); }
  bool boolean(bool /*value*/) override { return count(); }
  bool number_integer(number_integer_t /*value*/) override { return count(); }
  bool number_unsigned(number_unsigned_t /*value*/) override { return count(); }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return count(); }
  bool string(string_t& /*value*/) override { return count(); }
  bool binary(binary_t& /*value*/) override { return count(); }
  bool key(string_t& /*value*/) override { return count(); }
  bool start_object(size_t /*size*/) override { return descend(1); }
  bool start_array(size_t /*size*/) override { return descend(1); }
  bool end_object() override { return descend(-1); }
  bool end_array() override { return descend(-1); }

  // The pass that builds the tree reports it.
  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    return false;
  }

 private:
  bool count() {
    require_at_most(++parts_, 1U << 22, "the number of the JSON's keys, values and brackets");
    return true;
  }

  bool descend(int levels) {
    require_at_most(depth_ += levels, 64, "the JSON's nesting");
    return count();
  }

  size_t parts_ = 0;
  int depth_ = 0;
};

}  // namespace

Json parse_json(std::string_view text) {
  require_at_most(text.size(), 64U << 20, "the JSON's size");
  if (!text.starts_with('{')) {
    refuse_failed_download(text);
  }
  Limits limits;
  Json::sax_parse(text, &limits);
  return Json::parse(text);
}

const Json& member(const Json& object, const char* key) {
  static const Json null;
  const auto found = object.find(key);
  return found == object.end() ? null : *found;
}

int64_t whole_number(const Json& value, std::string_view what) {
  if (!value.is_number_unsigned() || value.get<uint64_t>() > INT64_MAX) {
    fail(TW_ERROR_FORMAT, "{} is {:.40}; expected a whole number", what, value.dump(-1, ' ', true));
  }
  return value;
}

}  // namespace tw::model
