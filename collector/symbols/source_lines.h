// Hashes of source lines, which let a diff recognise a line after it has moved. 16 bits are enough
// to tell the lines of a function apart, and too few to reveal the text.
#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

namespace vramtap::collector {

class SourceLines {
 public:
  // White space does not count. 0 if the line is blank or cannot be read.
  uint16_t digest(const std::string& file, uint32_t line);

 private:
  std::unordered_map<std::string, std::vector<uint16_t>> files_;
};

}  // namespace vramtap::collector
