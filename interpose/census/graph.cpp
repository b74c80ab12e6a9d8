#include "interpose/census/graph.h"

#include "proto/ring/host_room.h"

namespace vramtap::interpose {

bool ObjectGraph::prepare(int granule_bits) {
  granule_bits_ = granule_bits;
  // Past a cgroup's limit, mmap() succeeds and the kernel kills the job. All the ranks on a machine
  // may take a census at once.
  constexpr uint64_t kShareOfRoom = 16;
  most_bytes_ = std::clamp<uint64_t>(host_room() / kShareOfRoom, 32 << 20, 400 << 20);
  return index_.grow(kTopSlots) && nodes_.grow(1) && edges_.grow(1);
}

bool ObjectGraph::is_full() const {
  return is_full_ ||
         index_.items().size_bytes() + nodes_.items().size_bytes() + edges_.items().size_bytes() >
             most_bytes_;
}

uint32_t ObjectGraph::add(const Node& node, bool is_indexed) {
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
        region != 0 ? table_at(region + (node.address >> 16 & 0xffff), 0x10000 >> granule_bits_)
                    : 0;
    is_full_ |= leaf == 0;
    slot = leaf + ((node.address & 0xffff) >> granule_bits_);
    if (leaf == 0 || index_[slot] != 0) {
      return 0;
    }
  }
  if (!nodes_.push(node)) {
    is_full_ = true;
    return 0;
  }
  if (is_indexed) {
    index_[slot] = nodes_.size() - 1;
  }
  return nodes_.size() - 1;
}

}  // namespace vramtap::interpose
