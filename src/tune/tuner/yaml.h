// A YAML file as plain values, which can say where they stand in it.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "tilewright/base.h"

namespace tw::tune {

class Yaml {
 public:
  // Aliases are expanded. Fails on a file of over 1 MiB, a million values or 32 levels.
  static Yaml read(const std::filesystem::path& path);

  [[nodiscard]] bool is_null() const { return kind_ == Kind::null; }
  [[nodiscard]] bool is_list() const { return kind_ == Kind::list; }
  [[nodiscard]] bool is_map() const { return kind_ == Kind::map; }

  // That of the nearest map that holds this value, as it is written.
  [[nodiscard]] const std::string& key() const { return key_; }
  [[nodiscard]] bool has_key(std::string_view name) const;
  [[nodiscard]] bool is_among(std::string_view keys) const;  // with spaces between them

  // "FILE:LINE"
  [[nodiscard]] std::string place() const;

  // These fail on a value of another kind. Null counts as an empty list or map.
  [[nodiscard]] const std::vector<Yaml>& items() const;
  [[nodiscard]] const std::vector<Yaml>& entries() const;  // of two equal keys, only the last
  [[nodiscard]] std::string word() const;                  // in lower case
  [[nodiscard]] double number() const;
  [[nodiscard]] int64_t integer(int64_t least, int64_t most) const;  // true is 1, and false 0
  [[nodiscard]] bool flag() const { return integer(0, 1) != 0; }

  // Whether it is null, false, 0 or empty.
  [[nodiscard]] bool is_off() const;

  // A map's entry, whatever the letter case of its key. If there is none, a null that stands where
  // the map does.
  [[nodiscard]] Yaml operator[](std::string_view name) const;

  // These throw "FILE:LINE: KEY is VALUE; ...": with TW_ERROR_FORMAT for a malformed value, and
  // with TW_ERROR_TYPE for one that asks for what the library lacks.
  [[noreturn]] void reject(std::string_view expected) const;
  [[noreturn]] void refuse(std::string_view lack) const;

 private:
  enum class Kind { null, scalar, list, map };
  class Reader;

  [[nodiscard]] std::string statement() const;

  Kind kind_ = Kind::null;
  std::shared_ptr<const std::string> file_;
  int line_ = 1;
  std::string key_;
  std::string text_;
  std::shared_ptr<const std::vector<Yaml>> children_;
};

}  // namespace tw::tune
