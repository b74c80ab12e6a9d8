// Parses sizes such as "24GiB". The preloaded library uses this too, so nothing here allocates or
// throws.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

namespace vramtap {

struct ParsedSize {
  uint64_t bytes = 0;
  const char* error = nullptr;  // null, or why the text is not a size and how to correct it
};

namespace size_detail {

constexpr std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  text.remove_suffix(text.size() - (text.find_last_not_of(" \t\r\n") + 1));
  return text;
}

// The power of 1024 that a unit stands for, or -1 if it is not a unit.
constexpr int power_of(std::string_view unit) {
  const auto is = [&](std::string_view word) {
    return std::ranges::equal(unit, word, {}, [](char letter) { return letter | 0x20; });
  };
  if (is("") || is("b") || is("bytes")) {
    return 0;
  }
  const size_t prefix = std::string_view("kmgt").find(static_cast<char>(unit.front() | 0x20));
  unit.remove_prefix(1);
  const bool known = is("") || is("b") || is("ib") || is("i");
  return prefix != std::string_view::npos && known ? static_cast<int>(prefix) + 1 : -1;
}

}  // namespace size_detail

// "24GiB", "24 gib", "24G" and "24GB" all mean 24 × 2^30, as card makers and nvidia-smi mean it.
constexpr ParsedSize read_size(std::string_view text) {
  std::string_view unit = size_detail::trim(text);
  if (unit.find(',') != std::string_view::npos) {
    return {.error = "a comma may separate thousands or decimals. Write 1500G or 1.5G."};
  }
  const std::string_view number(unit.data(),
                                std::min(unit.find_first_not_of("0123456789."), unit.size()));
  unit.remove_prefix(number.size());
  const auto points = static_cast<size_t>(std::ranges::count(number, '.'));
  const int power = size_detail::power_of(size_detail::trim(unit));
  if (points > 1 || number.size() == points || power < 0) {
    return {.error = "write a number and a unit, such as 512MiB, 1.5G or 24GB."};
  }
  long double value = 0;
  long double divisor = 1;
  for (size_t index = 0; index < number.size(); ++index) {
    if (number[index] != '.') {
      value = value * 10 + (number[index] - '0');
      divisor *= index > number.find('.') ? 10 : 1;
    }
  }
  value = value * static_cast<long double>(uint64_t{1} << (10 * power)) / divisor;
  if (!(value < 0x1p63L)) {
    return {.error = "it is too large. Write one such as 24GB."};
  }
  const auto whole = static_cast<uint64_t>(value);
  if (power == 0 && value != whole) {
    return {.error = "bytes are whole. Add a unit, as in 1.5G."};
  }
  return {whole + (value - whole >= 0.5L ? 1 : 0)};
}

// Like read_size(), for the size of a card. It refuses "24", which cannot be meant as bytes.
constexpr ParsedSize read_capacity(std::string_view text) {
  const ParsedSize size = read_size(text);
  return size.error == nullptr && size.bytes < (uint64_t{1} << 20)
             ? ParsedSize{.error = "no card is under 1MiB. Give a unit, as in 24GiB."}
             : size;
}

}  // namespace vramtap
