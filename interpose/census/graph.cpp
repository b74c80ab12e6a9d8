#include "interpose/census/graph.h"

namespace vramtap::interpose {

bool ObjectGraph::prepare() { return index_.grow(kTopSlots) && nodes_.grow(1) && edges_.grow(1); }

uint32_t ObjectGraph::add(const Node& node, bool is_indexed) {
  // With the index and the edges, this many take about 500 MiB until the census ends.
  constexpr uint32_t kMostNodes = 8 << 20;
  const auto table_at = [&](size_t slot, size_t slots) {
    if (index_[slot] == 0 && index_.grow(slots)) {
      index_[slot] = static_cast<uint32_t>(index_.size() - slots);
    }
    return index_[slot];
  };
  size_t slot = 0;
  if (is_indexed) {
    const uint32_t region = table_at(node.address >> 32 & (kTopSlots - 1), 0x10000);
    const uint32_t leaf =
        region != 0 ? table_at(region + (node.address >> 16 & 0xffff), 0x10000 / kGranule) : 0;
    is_full_ |= leaf == 0;
    slot = leaf + (node.address & 0xffff) / kGranule;
    if (leaf == 0 || index_[slot] != 0) {
      return 0;
    }
  }
  if (nodes_.size() == kMostNodes || !nodes_.push(node)) {
    is_full_ = true;
    return 0;
  }
  if (is_indexed) {
    index_[slot] = nodes_.size() - 1;
  }
  return nodes_.size() - 1;
}

}  // namespace vramtap::interpose
