// C++ names as a person would say them.
#pragma once

#include <string>
#include <string_view>

namespace vramtap::collector {

// Demangled, without return type, template arguments or parameters: PyTorch's run to kilobytes.
std::string function_name(const char* symbol);

// From a mangled type, such as "N5torch8autograd9generated11MmBackward0E", its last part.
std::string node_name(std::string_view mangled_type);

}  // namespace vramtap::collector
