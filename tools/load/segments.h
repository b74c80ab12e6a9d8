#pragma once

#include <algorithm>
#include <vector>

#include "tools/load/lifetime.h"

namespace vramtap::tools {

// An expandable segment is recorded a few pages at a time, but a block can span those pieces. This
// joins the pieces of the chosen segments, which must be in order of address.
template <class Segments, class Choose>
std::vector<pb::Segment> join_expandable(const Segments& segments, Choose is_chosen) {
  std::vector<pb::Segment> joined;
  for (const pb::Segment& segment : segments) {
    pb::Segment* last = joined.empty() ? nullptr : &joined.back();
    if (!is_chosen(segment)) {
      continue;
    }
    if (last != nullptr && last->expandable() && segment.expandable() &&
        last->pool() == segment.pool() && last->address() + last->size() == segment.address()) {
      last->set_size(last->size() + segment.size());
    } else {
      joined.push_back(segment);
    }
  }
  return joined;
}

inline bool contains(const pb::Segment& segment, uint64_t address) {
  return address - segment.address() < segment.size();
}

// Calls on_block(block) for each block of the segment, and on_gap(address, size) for each free
// range, from its start to its end. `blocks` must be in order of address.
template <class Lifetimes, class OnBlock, class OnGap>
void walk_segment(const pb::Segment& segment, const Lifetimes& blocks, OnBlock on_block,
                  OnGap on_gap) {
  uint64_t at = segment.address();
  const auto skip_to = [&](uint64_t address) {
    if (address > at) {
      on_gap(at, address - at);
    }
  };
  for (auto block = std::ranges::lower_bound(blocks, at, {}, &Lifetime::address);
       block != blocks.end() && contains(segment, block->address); ++block) {
    if (block->pool == segment.pool()) {
      skip_to(block->address);
      on_block(*block);
      at = block->address + block->size;
    }
  }
  skip_to(segment.address() + segment.size());
}

}  // namespace vramtap::tools
