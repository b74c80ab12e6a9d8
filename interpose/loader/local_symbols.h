// Symbols that a library does not export, from the table in its file.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace vramtap::interpose {

struct LocalFunction {
  std::string_view part;  // a part of its mangled name
  uintptr_t value = 0;    // stays 0 if there is none, or the file is stripped
};

// Finds the first match for each wanted function. The file may have been replaced since it was
// loaded, so check a result before using it.
void find_local_functions(const char* path, std::span<LocalFunction> wanted);

}  // namespace vramtap::interpose
