// What a launcher's variables say about this process.
#pragma once

#include <optional>
#include <string_view>

namespace vramtap::trace {

// Parses `text`, all of which must be one non-negative number.
std::optional<int> read_count(std::string_view text);

struct Rank {
  std::optional<int> number;
  // True if only a reader of all the traces can work out the rank: the process is not on the first
  // node, and the launcher does not say how many ranks a node has.
  bool is_left_to_reader = false;
};

Rank rank_in_environment();

}  // namespace vramtap::trace
