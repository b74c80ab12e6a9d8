// A Python code object, as the library copied it out of the interpreter.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace vramtap::collector {

struct PythonCode {
  std::string file;
  std::string name;
  int minor = 0;
  int32_t first_line = 0;
  std::string line_table;
};

// From the bytes of a ring::Definition::kCode.
std::optional<PythonCode> parse_python_code(std::string_view bytes);

// The line of the instruction at a byte offset; 0 if it has none or the table does not reach it.
uint32_t line_at(const PythonCode& code, uint32_t offset);

}  // namespace vramtap::collector
