// Symbols that a library does not export, from the table in its file.
#pragma once

#include <cstdint>
#include <string_view>

namespace vramtap::interpose {

// The value of the first function whose mangled name contains `part`; 0 if there is none or the
// file is stripped. The file may not be the one that was loaded: check the result before using it.
uintptr_t find_local_function(const char* path, std::string_view part);

}  // namespace vramtap::interpose
