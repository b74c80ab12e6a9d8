// What only all the traces together can tell about the ranks of a run.
#pragma once

#include <deque>

#include "tools/load/trace.h"

namespace vramtap::tools {

// Some launchers set only NODE_RANK and LOCAL_RANK. This works out the global rank from those.
void complete_ranks(std::deque<Trace>& traces);

struct Ranks {
  size_t count = 0;
  std::optional<uint32_t> world_size;
  std::vector<std::pair<uint32_t, uint32_t>> missing;  // ranges of ranks: the first and the last
};

Ranks count_ranks(const std::vector<const Trace*>& traces);

}  // namespace vramtap::tools
