// Meanings by mnemonic.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace tw::sim {

template <class Meaning>
class Catalog {
 public:
  // `names` are the spellings of the generations, parted by spaces. A * stands for `suffix`.
  [[gnu::noinline]] void add(std::string_view names, const Meaning& meaning,
                             std::string_view suffix = {}) {
    std::string name;
    for (const char letter : names) {
      if (letter == ' ') {
        meanings_[name] = meaning;
        name.clear();
      } else {
        name += letter == '*' ? suffix : std::string_view(&letter, 1);
      }
    }
    meanings_[name] = meaning;
  }

  [[nodiscard]] const Meaning* find(std::string_view name) const {
    const auto found = meanings_.find(name);
    return found == meanings_.end() ? nullptr : &found->second;
  }

 private:
  std::map<std::string, Meaning, std::less<>> meanings_;
};

}  // namespace tw::sim
