// Symbols that a library does not export, from the table in its file.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace vramtap::interpose {

struct LocalSymbol {
  std::string_view part;  // a part of its mangled name
  uintptr_t value = 0;    // stays 0 if there is none, or the file is stripped
  bool is_variable = false;
};

// Finds the first match for each wanted symbol. The file may have been replaced since it was
// loaded, so check a result before using it.
void find_local_symbols(const char* path, std::span<LocalSymbol> wanted);

}  // namespace vramtap::interpose
