// Escapes text that comes from a job, so that a terminal cannot take it for control sequences.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

namespace vramtap {

inline bool continues_character(char byte) { return (byte & 0xc0) == 0x80; }

// The length in bytes of the first character of `text`, or 0 if it is not safe to show.
inline size_t safe_character(std::string_view text) {
  const auto first = static_cast<uint8_t>(text.front());
  if (first < 0x80) {
    return first >= 0x20 && first != 0x7f ? 1 : 0;
  }
  const size_t size = first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : 2;
  if (first < 0xc2 || first > 0xf4 || text.size() < size ||
      !std::ranges::all_of(text.substr(1, size - 1), continues_character)) {
    return 0;
  }
  uint32_t point = first & (0x7f >> size);
  for (const char byte : text.substr(1, size - 1)) {
    point = point << 6 | (byte & 0x3f);
  }
  constexpr std::array<uint32_t, 5> kLowest = {0, 0, 0xa0, 0x800, 0x10000};  // 0x80–0x9f: controls
  const bool reorders =
      (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
  const bool valid = point >= kLowest[size] && point <= 0x10ffff && point >> 11 != 0xd800 >> 11;
  return valid && !reorders ? size : 0;
}

// Passes `text` to append() piece by piece, with control characters and broken UTF-8 as \xNN.
void append_printable(std::string_view text, auto append) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  while (!text.empty()) {
    const size_t size = safe_character(text);
    const auto byte = static_cast<uint8_t>(text.front());
    const char escape[] = {'\\', 'x', kDigits[byte / 16], kDigits[byte % 16]};
    append(size != 0 ? std::string_view(text.data(), size)
                     : std::string_view(escape, sizeof escape));
    text.remove_prefix(std::max<size_t>(size, 1));
  }
}

}  // namespace vramtap
