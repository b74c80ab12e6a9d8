#pragma once

#include <cstdint>
#include <string_view>

namespace vramtap {

// "24GiB", "24 gib", "24G" and "24GB" all mean 24 × 2^30, as card makers and nvidia-smi mean it.
// Throws std::invalid_argument, with the reason, for anything else.
uint64_t parse_size(std::string_view text);

}  // namespace vramtap
