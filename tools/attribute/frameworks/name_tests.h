// Tests on the names in a frame.
#pragma once

#include <algorithm>
#include <cctype>
#include <initializer_list>
#include <string>
#include <string_view>

namespace vramtap::tools {

using Words = std::initializer_list<std::string_view>;

inline bool contains_any(std::string_view text, Words parts) {
  return std::ranges::any_of(
      parts, [&](std::string_view part) { return text.find(part) != std::string_view::npos; });
}

inline bool starts_with_any(std::string_view text, Words parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return text.starts_with(part); });
}

// Matches whole words: "cat" is a word of "torch.cat" and of "CatBackward", but not of "scatter".
// `words` must be in lower case.
inline bool has_word(std::string_view name, Words words) {
  std::string word;
  bool was_lower = false;
  for (size_t index = 0; index <= name.size(); ++index) {
    const int letter = index < name.size() ? static_cast<unsigned char>(name[index]) : ' ';
    if (std::isalpha(letter) == 0 || (was_lower && std::isupper(letter) != 0)) {
      if (std::ranges::find(words, word) != words.end()) {
        return true;
      }
      word.clear();
    }
    if (std::isalpha(letter) != 0) {
      word += static_cast<char>(std::tolower(letter));
    }
    was_lower = std::islower(letter) != 0;
  }
  return false;
}

// "step" for "Adam.step". Before Python 3.11 that is all that a frame has.
inline std::string_view last_part(std::string_view name) {
  return name.substr(name.rfind('.') + 1);
}

}  // namespace vramtap::tools
