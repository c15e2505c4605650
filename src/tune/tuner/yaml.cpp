#include "tune/tuner/yaml.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "core/error.h"
#include "core/text.h"
#include "core/whole_file.h"

namespace tw::tune {

// The limits also end a cycle of aliases, and aliases that multiply each other.
class Yaml::Reader {
 public:
  explicit Reader(const std::string& file) : file_(std::make_shared<std::string>(file)) {}

  Yaml convert(const YAML::Node& node, const std::string& key, int line, int depth) {
    Yaml value;
    value.file_ = file_;
    value.line_ = line + 1;
    value.key_ = key;
    value.text_ = node.Scalar();
    bytes_ += key.size() + value.text_.size();
    if (depth > 32 || ++count_ > 1'000'000 || bytes_ > 64U << 20) {
      fail(TW_ERROR_FORMAT, "{}: this is over the limit of 32 levels, a million values or 64 MiB",
           value.place());
    }
    std::vector<Yaml> children;
    if (node.IsSequence()) {
      value.kind_ = Kind::list;
      for (const YAML::Node& item : node) {
        children.push_back(convert(item, key, item.Mark().line, depth + 1));
      }
    } else if (node.IsMap()) {
      value.kind_ = Kind::map;
      children = convert_entries(node, depth + 1);
    } else if (node.IsScalar()) {
      value.kind_ = Kind::scalar;
    }
    value.children_ = std::make_shared<std::vector<Yaml>>(std::move(children));
    return value;
  }

 private:
  std::vector<Yaml> convert_entries(const YAML::Node& map, int depth) {
    std::vector<Yaml> entries;
    std::map<std::string, size_t> places;
    for (const auto& entry : map) {
      const std::string& key = entry.first.Scalar();
      const size_t place = places.emplace(lower_case(key), entries.size()).first->second;
      entries.resize(places.size());
      entries[place] = convert(entry.second, key, entry.first.Mark().line, depth);
    }
    return entries;
  }

  std::shared_ptr<const std::string> file_;
  int count_ = 0;
  size_t bytes_ = 0;
};

Yaml Yaml::read(const std::filesystem::path& path) {
  try {
    return Reader(path).convert(YAML::Load(read_whole_file(path, 16U << 20)), "the file", 0, 0);
  } catch (const YAML::Exception& error) {
    fail(TW_ERROR_FORMAT, "{}:{}: this is not YAML: {}", path.string(), error.mark.line + 1,
         error.msg);
  }
}

bool Yaml::has_key(std::string_view name) const {
  return key_.size() == name.size() && lower_case(key_) == lower_case(name);
}

std::string Yaml::place() const {
  return fmt::format("{}:{}", *file_, line_);
}

const std::vector<Yaml>& Yaml::items() const {
  if (!is_list() && !is_null()) {
    reject("a list");
  }
  return *children_;
}

const std::vector<Yaml>& Yaml::entries() const {
  if (!is_map() && !is_null()) {
    reject("a map");
  }
  return *children_;
}

std::string Yaml::word() const {
  if (kind_ != Kind::scalar) {
    reject("one value");
  }
  return lower_case(text_);
}

double Yaml::number() const {
  double value = 0;
  if (!YAML::convert<double>::decode(YAML::Node(text_), value) || !std::isfinite(value)) {
    reject("a number");
  }
  return value;
}

int64_t Yaml::integer(int64_t least, int64_t most) const {
  const YAML::Node node(lower_case(text_));
  bool flag = false;
  int64_t value = 0;
  const bool is_flag = YAML::convert<bool>::decode(node, flag);
  const bool is_number = is_flag || YAML::convert<int64_t>::decode(node, value);
  value = is_flag ? static_cast<int64_t>(flag) : value;
  if (!is_number || value < least || value > most) {
    reject(least == 0 && most == 1 ? "True or False"
                                   : fmt::format("a whole number from {} to {}", least, most));
  }
  return value;
}

bool Yaml::is_off() const {
  const std::string text = lower_case(text_);
  return children_->empty() && (text.empty() || text == "false" || text == "0");
}

Yaml Yaml::operator[](std::string_view name) const {
  const auto found =
      std::ranges::find_if(entries(), [&](const Yaml& entry) { return entry.has_key(name); });
  if (found != entries().end()) {
    return *found;
  }
  Yaml missing;
  missing.file_ = file_;
  missing.line_ = line_;
  missing.key_ = name;
  missing.children_ = std::make_shared<std::vector<Yaml>>();
  return missing;
}

std::string Yaml::statement() const {
  const std::array<std::string, 4> values = {
      "missing or empty", fmt::format("{:?}", text_.substr(0, 60)),
      fmt::format("a list of {}", children_->size()), "a map"};
  return fmt::format("{}: {} is {}", place(), key_, values.at(static_cast<size_t>(kind_)));
}

void Yaml::reject(std::string_view expected) const {
  fail(TW_ERROR_FORMAT, "{}; expected {}", statement(), expected);
}

void Yaml::refuse(std::string_view lack) const {
  fail(TW_ERROR_TYPE, "{}; {}", statement(), lack);
}

}  // namespace tw::tune
