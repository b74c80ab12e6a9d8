// Shortens C++ names for reports.
#pragma once

#include <string>
#include <string_view>

namespace vramtap::collector {

// Demangles a symbol and drops its return type, template arguments and parameters. PyTorch's full
// names run to kilobytes.
std::string function_name(const char* symbol);

// Returns the last part of a mangled type: MmBackward0 for
// "N5torch8autograd9generated11MmBackward0E".
std::string node_name(std::string_view mangled_type);

}  // namespace vramtap::collector
