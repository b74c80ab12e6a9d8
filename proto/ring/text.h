// Text in a fixed buffer, for code that may not call malloc or stdio.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace vramtap {

template <size_t Capacity>
class Text {
 public:
  Text& operator<<(char letter) {
    if (size_ + 1 < Capacity) {
      data_[size_++] = letter;
      data_[size_] = '\0';
    } else {
      cut_ = true;
    }
    return *this;
  }

  Text& operator<<(std::string_view part) {
    for (const char letter : part) {
      *this << letter;
    }
    return *this;
  }

  // Appends `number` in decimal, with leading zeros up to `width`.
  Text& number(uint64_t number, int width = 1) {
    if (number >= 10 || width > 1) {
      this->number(number / 10, width - 1);
    }
    return *this << static_cast<char>('0' + number % 10);
  }

  [[nodiscard]] const char* c_str() const { return data_; }
  [[nodiscard]] std::string_view view() const { return {data_, size_}; }
  [[nodiscard]] bool cut() const { return cut_; }

 private:
  char data_[Capacity] = {};
  size_t size_ = 0;
  bool cut_ = false;
};

using Path = Text<4096>;

// The parts of a path after and before its last slash.
constexpr std::string_view file_name(std::string_view path) {
  path.remove_prefix(path.rfind('/') + 1);
  return path;
}
constexpr std::string_view folder_name(std::string_view path) {
  const size_t slash = path.rfind('/');
  path.remove_suffix(slash == std::string_view::npos ? path.size() : path.size() - slash);
  return path;
}

}  // namespace vramtap
