#pragma once

#include <cstdint>

namespace vramtap::tools {

// One step of a hash.
constexpr uint64_t mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15;
  return hash ^ (hash >> 29);
}

}  // namespace vramtap::tools
