#include "collector/symbols/python_code.h"

#include <cstring>

#include "proto/ring/definition.h"

namespace vramtap::collector {
namespace {

void append_utf8(std::string& text, uint32_t point) {
  const auto add = [&](uint32_t byte) { text += static_cast<char>(byte); };
  // Python keeps a byte of a path that is not UTF-8 as U+DC80 to U+DCFF.
  if (point < 0x80 || (point >= 0xdc80 && point <= 0xdcff)) {
    add(point & 0xff);
    return;
  }
  const int more = point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
  add((0xff80 >> more) | (point >> (6 * more)));
  for (int index = more - 1; index >= 0; --index) {
    add(0x80 | ((point >> (6 * index)) & 0x3f));
  }
}

std::string to_utf8(std::string_view characters, size_t width) {
  std::string text;
  for (; width != 0 && width <= 4 && characters.size() >= width; characters.remove_prefix(width)) {
    uint32_t point = 0;
    std::memcpy(&point, characters.data(), width);
    append_utf8(text, point);
  }
  return text;
}

// 3.9: pairs of (bytes since the last change of line, signed change).
int64_t line_in_3_9(std::string_view table, int64_t line, uint32_t offset) {
  uint64_t start = 0;
  for (; table.size() >= 2; table.remove_prefix(2)) {
    start += static_cast<uint8_t>(table[0]);
    if (start > offset) {
      break;
    }
    line += static_cast<int8_t>(table[1]);
  }
  return line;
}

// 3.10: pairs of (bytes in this range, signed change of line or -128 for no line).
int64_t line_in_3_10(std::string_view table, int64_t line, uint32_t offset) {
  uint64_t end = 0;
  for (; table.size() >= 2; table.remove_prefix(2)) {
    const bool has_line = static_cast<int8_t>(table[1]) != INT8_MIN;
    end += static_cast<uint8_t>(table[0]);
    line += has_line ? static_cast<int8_t>(table[1]) : 0;
    if (offset < end) {
      return has_line ? line : 0;
    }
  }
  return 0;
}

// Six bits to a byte, low bits first, bit 6 set if more follow; the sign is the lowest bit.
int64_t signed_varint(std::string_view bytes) {
  uint64_t value = 0;
  for (size_t index = 0; index < bytes.size() && index < 6; ++index) {
    value |= static_cast<uint64_t>(bytes[index] & 0x3f) << (6 * index);
    if ((bytes[index] & 0x40) == 0) {
      break;
    }
  }
  const auto size = static_cast<int64_t>(value >> 1);
  return (value & 1) != 0 ? -size : size;
}

// 3.11 on: each entry starts with the only byte that has its top bit set, 1 CCCC LLL, and covers
// LLL + 1 instructions of two bytes. The code CCCC says how the line changes.
int64_t line_in_3_11(std::string_view table, int64_t line, uint32_t offset) {
  constexpr int kOneLine = 10;  // 10, 11 and 12 add 0, 1 and 2
  constexpr int kVarint = 13;   // for 13 and 14 the change follows
  constexpr int kNoLocation = 15;
  uint64_t end = 0;
  for (size_t at = 0; at < table.size(); ++at) {
    const auto first = static_cast<uint8_t>(table[at]);
    const int code = (first >> 3) & 15;
    if ((first & 0x80) == 0) {
      continue;
    }
    if (code >= kOneLine && code != kNoLocation) {
      line += code >= kVarint ? signed_varint(table.substr(at + 1)) : code - kOneLine;
    }
    end += uint64_t{2} * ((first & 7) + 1);
    if (offset < end) {
      return code != kNoLocation ? line : 0;
    }
  }
  return 0;
}

}  // namespace

std::optional<PythonCode> parse_python_code(std::string_view bytes) {
  ring::CodeHead head{};
  if (bytes.size() < sizeof head) {
    return std::nullopt;
  }
  std::memcpy(&head, bytes.data(), sizeof head);
  bytes.remove_prefix(sizeof head);
  if (uint64_t{head.file_bytes} + head.name_bytes > bytes.size()) {
    return std::nullopt;
  }
  return PythonCode{
      .file = to_utf8(bytes.substr(0, head.file_bytes), head.file_width),
      .name = to_utf8(bytes.substr(head.file_bytes, head.name_bytes), head.name_width),
      .minor = head.python_minor,
      .first_line = head.first_line,
      .line_table = std::string(bytes.substr(head.file_bytes + head.name_bytes))};
}

uint32_t line_at(const PythonCode& code, uint32_t offset) {
  const auto decode = code.minor <= 9    ? line_in_3_9
                      : code.minor == 10 ? line_in_3_10
                                         : line_in_3_11;
  const int64_t line = decode(code.line_table, code.first_line, offset);
  return line > 0 && line <= INT32_MAX ? static_cast<uint32_t>(line) : 0;
}

}  // namespace vramtap::collector
