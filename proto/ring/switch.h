// Reads an on/off environment variable, in the same way for the library and the collector.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <initializer_list>
#include <string_view>

namespace vramtap {

enum class Switch : uint8_t { kOff, kOn, kMisspelt };

inline constexpr std::string_view kSwitchWords =
    " must be 1, true, yes or on, or else 0, false, no or off. It is taken as off.";

inline Switch read_switch(const char* variable, Switch if_empty = Switch::kOff) {
  const char* given = std::getenv(variable);
  std::string_view word = given != nullptr ? given : "";
  // A value that came from an env file may still have its quotes, or a carriage return.
  constexpr std::string_view kAround = " \t\r\n\"'";
  word.remove_prefix(std::min(word.find_first_not_of(kAround), word.size()));
  word.remove_suffix(word.size() - (word.find_last_not_of(kAround) + 1));
  if (word.empty()) {
    return if_empty;
  }
  const auto is_among = [&](std::initializer_list<std::string_view> words) {
    return std::ranges::any_of(words, [&](std::string_view known) {
      return std::ranges::equal(word, known, {}, [](char letter) {
        return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
      });
    });
  };
  if (is_among({"1", "true", "yes", "y", "on"})) {
    return Switch::kOn;
  }
  return is_among({"0", "false", "no", "n", "off"}) ? Switch::kOff : Switch::kMisspelt;
}

}  // namespace vramtap
