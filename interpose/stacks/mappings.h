// Finds the file behind an address in /proc/self/maps, which takes no loader lock.
#pragma once

#include <cstdint>
#include <optional>

#include "proto/ring/text.h"

namespace vramtap::interpose {

struct MappedFile {
  uintptr_t start = 0;  // where the file's first byte is mapped
  Path path;
};

// Returns false if `address` is not code from a file, and nothing if the map cannot be read right
// now.
std::optional<bool> find_mapped_file(uintptr_t address, MappedFile& file);

}  // namespace vramtap::interpose
