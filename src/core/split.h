// Cutting text into fields, lines and words.
#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

namespace tw {

// The parts between any of the `separators`, empty ones included.
inline std::vector<std::string_view> fields_of(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> parts;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find_first_of(separators, start), text.size());
    parts.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

// The same without the empty ones.
inline std::vector<std::string_view> words_of(std::string_view text,
                                              std::string_view separators = " \t\r") {
  std::vector<std::string_view> parts = fields_of(text, separators);
  std::erase(parts, "");
  return parts;
}

// A file's lines, without a byte order mark or carriage returns.
inline std::vector<std::string_view> lines_of(std::string_view text) {
  constexpr std::string_view mark = "\xef\xbb\xbf";
  std::vector lines = fields_of(text.substr(text.starts_with(mark) ? mark.size() : 0), "\n");
  for (std::string_view& line : lines) {
    line.remove_suffix(line.ends_with('\r') ? 1 : 0);
  }
  return lines;
}

}  // namespace tw
