// Numbers the sites of two runs so that the same site has the same number in both.
#pragma once

#include <array>
#include <unordered_map>

#include "tools/attribute/process_device.h"

namespace vramtap::tools {

// By stack id, for each stack that allocates on the device.
using SiteNumbers = std::unordered_map<uint32_t, size_t>;

// Which stacks share a number does not depend on the order of the arguments.
std::array<SiteNumbers, 2> match_sites(const ProcessDevice& first, const ProcessDevice& second);

}  // namespace vramtap::tools
