// Tests on the names in a frame.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <string_view>

namespace vramtap::analysis {

using Words = std::initializer_list<std::string_view>;

inline bool contains_any(std::string_view text, Words parts) {
  return std::ranges::any_of(
      parts, [&](std::string_view part) { return text.find(part) != std::string_view::npos; });
}

inline bool starts_with_any(std::string_view text, Words parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return text.starts_with(part); });
}

// "step" for "Adam.step". Before Python 3.11 that is all that a frame has.
inline std::string_view last_part(std::string_view name) {
  return name.substr(name.rfind('.') + 1);
}

}  // namespace vramtap::analysis
