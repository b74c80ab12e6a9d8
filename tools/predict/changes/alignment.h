#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace vramtap::tools {

// Pairs of positions with equal keys, rising in both. Either may have any stretch that the other
// lacks, such as a workspace or more steps.
std::vector<std::pair<size_t, size_t>> align(std::span<const uint64_t> first,
                                             std::span<const uint64_t> second);

}  // namespace vramtap::tools
