#pragma once

#include <string_view>

namespace sim {

// The copy or memset that cuGetProcAddress knows by this name; null for any other.
void* copy_named(std::string_view name);

}  // namespace sim
