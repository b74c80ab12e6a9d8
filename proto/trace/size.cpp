#include "proto/trace/size.h"

#include <stdexcept>
#include <string>

#include "proto/ring/size.h"

namespace vramtap {
namespace {

uint64_t bytes_or_throw(ParsedSize size, std::string_view text) {
  if (size.error != nullptr) {
    throw std::invalid_argument("'" + std::string(text) + "' is not a size: " + size.error);
  }
  return size.bytes;
}

}  // namespace

uint64_t parse_size(std::string_view text) { return bytes_or_throw(read_size(text), text); }

uint64_t parse_capacity(std::string_view text) { return bytes_or_throw(read_capacity(text), text); }

}  // namespace vramtap
