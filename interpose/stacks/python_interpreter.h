// The Python of this process, for code that reads its objects by offset.
#pragma once

#include <algorithm>
#include <cstring>
#include <string_view>

#include "interpose/stacks/python_layouts.h"
#include "proto/ring/writer.h"

namespace vramtap::interpose {

using ObjectPointer = const std::byte*;

struct Interpreter {
  const PythonLayout* layout;  // null for a version that is not in the table
  int header_size;             // of every object; its type is the last word
  ObjectPointer (*this_thread)();
  int (*is_finalizing)();
  const void* code_type;
  uintptr_t loop;
  ObjectPointer runtime;
  int frame_locals;
};
// Set by find_python().
inline constinit Interpreter python{};

template <class Field>
Field read(ObjectPointer object, int offset) {
  Field field;
  std::memcpy(&field, object + offset, sizeof(Field));
  return field;
}

// From 3.14 the low bits of a frame's references are a tag.
inline ObjectPointer untagged(uintptr_t reference) {
  return reinterpret_cast<ObjectPointer>(reference & ~uintptr_t{3});
}

struct PythonString {
  ring::Bytes bytes;
  uint8_t width = 1;

  [[nodiscard]] size_t size() const { return bytes.size() / width; }
  [[nodiscard]] char32_t operator[](size_t index) const {
    char32_t letter = 0;
    std::memcpy(&letter, &bytes[index * width], width);
    return letter;
  }
  // Empty if its characters are wide.
  [[nodiscard]] std::string_view ascii() const {
    return {reinterpret_cast<const char*>(bytes.data()), width == 1 ? bytes.size() : 0};
  }
  [[nodiscard]] bool has_at(size_t start, std::string_view part) const {
    if (start > size() || part.size() > size() - start) {
      return false;
    }
    return std::ranges::all_of(
        part, [&](char letter) { return (*this)[start++] == static_cast<char32_t>(letter); });
  }
  [[nodiscard]] bool contains(std::string_view part) const {
    for (size_t start = 0; width != 1 && start < size(); ++start) {
      if (has_at(start, part)) {
        return true;
      }
    }
    return ascii().find(part) != std::string_view::npos;
  }
  [[nodiscard]] bool ends_with(std::string_view part) const {
    return has_at(size() - part.size(), part);
  }
};

inline PythonString read_str(ObjectPointer str) {
  const auto length = read<size_t>(str, python.header_size);
  const uint32_t state = read<uint32_t>(str, python.header_size + 16) >> python.layout->kind_shift;
  const auto width = static_cast<uint8_t>(state & 7);
  const bool compact = (state & 8) != 0;
  const bool ascii = (state & 16) != 0;
  if (!compact || (width != 1 && width != 2 && width != 4)) {
    return {};  // a subclass of str
  }
  const ObjectPointer data =
      str + python.header_size + (ascii ? python.layout->ascii_data : python.layout->wide_data);
  return {{data, std::min(length * width, ring::kMaxNameBytes)}, width};
}

}  // namespace vramtap::interpose
