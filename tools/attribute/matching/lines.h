// Finds the lines of one run again in another, whose code may have been moved and edited.
#pragma once

#include <algorithm>
#include <map>
#include <set>
#include <string>

#include "tools/load/catalog.h"

namespace vramtap::tools {

// The parts of a frame that stay the same when unchanged code is built again.
struct CodeLine {
  std::string_view file;  // or the module
  std::string_view function;
  uint64_t position;  // the line, or else the address

  explicit CodeLine(const Frame& frame)
      : file(frame.file.empty() ? frame.module : frame.file),
        function(frame.function),
        position(frame.line != 0 ? frame.line : frame.address) {}
  auto operator<=>(const CodeLine&) const = default;
};

struct LineFacts {
  uint32_t digest = 0;
  std::set<std::string> callees;
  std::set<uint64_t> sizes;  // a sample of the sizes that were requested through it
  size_t number = 0;         // the result: equal for lines that match, and otherwise unique; from 1
};

using CodeLines = std::map<CodeLine, LineFacts>;

void match_lines(CodeLines& first, CodeLines& second);

template <class Value>
size_t count_shared(const std::set<Value>& first, const std::set<Value>& second) {
  return std::ranges::count_if(first, [&](const Value& value) { return second.contains(value); });
}

}  // namespace vramtap::tools
