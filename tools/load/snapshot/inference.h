// What a snapshot's entries do not say, but their stacks and their order show.
#pragma once

#include "tools/load/snapshot/contents.h"

namespace vramtap::tools {

// With context="alloc", each free has the stack of its block's allocation, and not its own.
bool frees_repeat_allocations(const std::vector<HistoryEntry>& entries);

// Indexes of entries.
struct BackwardPass {
  size_t first;
  size_t last;
};

// Also marks the stacks of the entries that belong to each pass.
std::vector<BackwardPass> find_backward_passes(std::vector<HistoryEntry>& entries,
                                               SnapshotStacks& stacks);

// Sets flag::kMakesRoom on each segment that the pool gave back in order to serve a request.
void mark_segments_that_made_room(std::vector<HistoryEntry>& entries);

}  // namespace vramtap::tools
