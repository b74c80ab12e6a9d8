#pragma once

#include <string>
#include <string_view>

namespace vramtap {

// A demangled name as a trace has it: without its return type, template arguments and parameters.
std::string short_cxx_name(std::string_view name);

}  // namespace vramtap
