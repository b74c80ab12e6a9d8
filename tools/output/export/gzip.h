#pragma once

#include <string>
#include <string_view>

namespace vramtap::tools {

std::string gzipped(std::string_view plain);

}  // namespace vramtap::tools
