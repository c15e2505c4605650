// The whole-number fields of a kernel's config, as words of its name.
#pragma once

#include <algorithm>
#include <bit>
#include <string_view>
#include <vector>

#include "core/error.h"
#include "core/text.h"

namespace tw::select {

template <class Config>
struct ConfigField {
  std::string_view name;
  int Config::*member;
  int least;
  int most;
};

inline bool is_power_of_two(int value) {
  return std::has_single_bit(static_cast<unsigned>(value));
}

// Reads "NAME=VALUE" into the field of that name.
template <class Fields, class Config>
void parse_field(const Fields& fields, std::string_view word, Config& config) {
  const size_t equals = word.find('=');
  const auto field = std::ranges::find(fields, word.substr(0, equals), &ConfigField<Config>::name);
  if (field == fields.end() || equals == std::string_view::npos) {
    std::vector<std::string_view> names(fields.size());
    std::ranges::transform(fields, names.begin(), &ConfigField<Config>::name);
    fail(TW_ERROR_ARGUMENT, "the kernel has '{}'; expected NAME=VALUE with a name among {}", word,
         fmt::join(names, ", "));
  }
  const int value = parse_integer(word.substr(equals + 1)).value_or(-1);
  if (value < field->least || value > field->most) {
    fail(TW_ERROR_ARGUMENT, "the kernel has '{}'; expected a value from {} to {}", word,
         field->least, field->most);
  }
  config.*field->member = value;
}

}  // namespace tw::select
