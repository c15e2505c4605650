// tilewright inspect: the metadata and tensors of a GGUF file.
#include <nlohmann/json.hpp>

#include "commands.h"
#include "model/gguf.h"

namespace tw::cli {
namespace {

using Json = nlohmann::json;
using model::Entry;

// Calls `function` with one of an entry's values: a string, a bool or a number.
template <class Function>
auto with_value(const Entry& entry, size_t index, const Function& function) {
  if (entry.type == TW_GGUF_STRING) {
    return function(entry.strings[index]);
  }
  if (entry.type == TW_GGUF_BOOL) {
    return function(entry.number<bool>(index));
  }
  return model::with_number_type(entry.type,
                                 [&]<class T>(T) { return function(entry.number<T>(index)); });
}

void print_json(const model::Gguf& gguf) {
  Json json = {{"version", gguf.version}, {"metadata", Json::object()}, {"tensors", Json::array()}};
  for (const Entry& entry : gguf.metadata.entries()) {
    Json values = Json::array();
    for (size_t index = 0; index < entry.count(); ++index) {
      values.push_back(with_value(entry, index, [](const auto& value) { return Json(value); }));
    }
    json["metadata"][entry.key] = std::move(entry.is_array ? values : values[0]);
  }
  for (const model::StoredTensor& tensor : gguf.tensors) {
    json["tensors"].push_back({{"name", tensor.name},
                               {"type", tensor.type->name},
                               {"shape", tensor.shape},
                               {"bytes", tensor.bytes()}});
  }
  // In ASCII, since a terminal obeys some of Unicode's control characters too.
  fmt::print("{}\n", json.dump(2, ' ', true, Json::error_handler_t::replace));
}

// With escapes for whatever a terminal would obey rather than show.
std::string printable(std::string_view text) {
  const std::string quoted = fmt::format("{:?}", text);
  return quoted.substr(1, quoted.size() - 2);
}

std::string shown(const std::string& text) {
  constexpr size_t longest = 60;
  return fmt::format("{:?}{}", text.substr(0, longest), text.size() > longest ? "..." : "");
}

template <class Number>
std::string shown(Number number) {
  return fmt::format("{}", number);
}

std::string summary(const Entry& entry) {
  std::vector<std::string> first(std::min<size_t>(entry.count(), 4));
  for (size_t index = 0; index < first.size(); ++index) {
    first[index] = with_value(entry, index, [](const auto& value) { return shown(value); });
  }
  if (entry.count() > first.size()) {
    first.push_back(fmt::format("... {} in all", entry.count()));
  }
  return entry.is_array ? fmt::format("[{}]", fmt::join(first, ", ")) : first[0];
}

void print_text(const model::Gguf& gguf) {
  int64_t weights = 0;
  size_t bytes = 0;
  for (const model::StoredTensor& tensor : gguf.tensors) {
    weights += tensor.count();
    bytes += tensor.bytes();
  }
  fmt::print("GGUF version {}: {} tensors, {} weights, {:.1f} MiB\n\n", gguf.version,
             gguf.tensors.size(), weights, static_cast<double>(bytes) / (1 << 20));
  for (const Entry& entry : gguf.metadata.entries()) {
    fmt::print("{:<40} {:<8} {}\n", printable(entry.key), entry.type_name(), summary(entry));
  }
  if (!gguf.tensors.empty()) {
    fmt::print("\n");
  }
  for (const model::StoredTensor& tensor : gguf.tensors) {
    fmt::print("{:<40} {:<8} {}\n", printable(tensor.name), tensor.type->name, tensor.shape);
  }
}

}  // namespace

void add_inspect(CLI::App& app) {
  CLI::App* inspect = app.add_subcommand("inspect", "Show a GGUF file's metadata and tensors");
  const CLI::Option* path = inspect->add_option("MODEL")->description("A GGUF file")->required();
  const CLI::Option* json = inspect->add_flag("--json")->description("Print all of it as JSON");
  inspect->callback([path, json] {
    const model::Gguf gguf = model::read_gguf(path->as<std::string>());
    json->count() > 0 ? print_json(gguf) : print_text(gguf);
  });
}

}  // namespace tw::cli
