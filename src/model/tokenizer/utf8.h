// Where a UTF-8 character ends, by table 3-7 of the Unicode standard.
#pragma once

#include <cstdint>
#include <string_view>

namespace tw::model {

struct Character {
  enum class State { whole, unfinished, invalid };
  State state;
  size_t size;  // if it is not whole, of the bytes that one U+FFFD replaces
};

// `text` is not empty.
inline Character first_character(std::string_view text) {
  using enum Character::State;
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0xc2 || lead > 0xf4) {
    return {lead < 0x80 ? whole : invalid, 1};
  }
  const size_t size = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates and all past U+10FFFF.
  int lowest = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
  int highest = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
  for (size_t index = 1; index < size; ++index) {
    if (index == text.size()) {
      return {unfinished, index};
    }
    if (const auto byte = static_cast<uint8_t>(text[index]); byte < lowest || byte > highest) {
      return {invalid, index};
    }
    lowest = 0x80;
    highest = 0xbf;
  }
  return {whole, size};
}

}  // namespace tw::model
