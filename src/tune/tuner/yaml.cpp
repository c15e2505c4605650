#include "tune/tuner/yaml.h"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <sstream>

#include "core/error.h"
#include "core/split.h"
#include "core/text.h"
#include "core/whole_file.h"

namespace tw::tune {
namespace {

// Fails on any document after the first, but for one that is empty. YAML::LoadAll could not tell
// us: at a stray comma, it finds empty documents until memory runs out.
class OneDocument final : public YAML::EventHandler {
 public:
  using Mark = const YAML::Mark&;
  using Text = const std::string&;
  using Anchor = YAML::anchor_t;
  using Style = YAML::EmitterStyle::value;

  void OnDocumentStart(Mark mark) override { require_first(++documents_ - 1, mark); }
  void OnDocumentEnd() override {}
  void OnNull(Mark /*mark*/, Anchor /*anchor*/) override {}
  void OnAlias(Mark /*mark*/, Anchor /*anchor*/) override {}
  void OnScalar(Mark mark, Text /*tag*/, Anchor /*anchor*/, Text /*value*/) override {
    require_first(documents_, mark);
  }
  void OnSequenceStart(Mark mark, Text /*tag*/, Anchor /*anchor*/, Style /*style*/) override {
    require_first(documents_, mark);
  }
  void OnSequenceEnd() override {}
  void OnMapStart(Mark mark, Text /*tag*/, Anchor /*anchor*/, Style /*style*/) override {
    require_first(documents_, mark);
  }
  void OnMapEnd() override {}

 private:
  static void require_first(int documents, Mark mark) {
    if (documents > 1) {
      throw YAML::ParserException(mark, "here is a further document, or a stray comma");
    }
  }

  int documents_ = 0;
};

}  // namespace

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
    const auto add = [&](const Yaml& entry, bool replaces) {
      const auto [place, is_new] = places.emplace(lower_case(entry.key()), entries.size());
      entries.resize(places.size());
      if (is_new || replaces) {
        entries[place->second] = entry;
      }
    };
    for (const auto& pair : map) {
      const Yaml entry = convert(pair.second, pair.first.Scalar(), pair.first.Mark().line, depth);
      if (entry.key() != "<<") {
        add(entry, true);
        continue;
      }
      // YAML's merge: the map's own keys win, and then those of earlier maps.
      for (const Yaml& merged : entry.is_list() ? entry.items() : std::vector{entry}) {
        std::ranges::for_each(merged.entries(), [&](const Yaml& other) { add(other, false); });
      }
    }
    return entries;
  }

  std::shared_ptr<const std::string> file_;
  int count_ = 0;
  size_t bytes_ = 0;
};

Yaml Yaml::read(const std::filesystem::path& path) {
  // The library takes up to 500 bytes for a byte, before we see any value.
  constexpr size_t most_bytes = 1U << 20;
  try {
    const std::string text = read_whole_file(path, most_bytes);
    std::istringstream stream(text);
    YAML::Parser parser(stream);
    for (OneDocument counter; parser.HandleNextDocument(counter);) {
    }
    return Reader(path).convert(YAML::Load(text), "the file", 0, 0);
  } catch (const YAML::Exception& error) {
    fail(TW_ERROR_FORMAT, "{}:{}: this is not YAML of one document: {}", path.string(),
         error.mark.line + 1, error.msg);
  }
}

bool Yaml::has_key(std::string_view name) const {
  return key_.size() == name.size() && lower_case(key_) == lower_case(name);
}

bool Yaml::is_among(std::string_view keys) const {
  return std::ranges::any_of(words_of(keys), [&](std::string_view key) { return has_key(key); });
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
  bool flag = true;
  YAML::convert<bool>::decode(YAML::Node(text), flag);
  return children_->empty() && (text.empty() || !flag || text == "0");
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
