#include "collector/ledger/blocks.h"

namespace vramtap::ledger {
namespace {

uint64_t key_of(PoolId pool, uint64_t address) {
  return address ^ (static_cast<uint64_t>(pool) << 56);
}

}  // namespace

void Blocks::take(const Event& event) {
  if (!pending_.empty()) {
    mark_reusable(event);
  }
  const auto [block, is_new] = blocks_.try_emplace(key_of(event.pool, event.address));
  if (!is_new) {
    // The free of the previous block at this address was lost.
    accounts_.of(block->second.event.device).remove(block->second, event.time);
  }
  block->second = {event};
  accounts_.of(event.device).add(block->second, event.time);
  if (event.has(flag::kGuest)) {
    guests_.emplace(event.address, event.pool);
  }
}

DeviceOrdinal Blocks::free(const Event& event) {
  const auto block = blocks_.find(key_of(event.pool, event.address));
  if (block == blocks_.end()) {
    const DeviceOrdinal device = free_unmapped({event.address, event.pool}, event.time);
    // A guest's block may have been in host memory, which is not tracked.
    unmatched_frees_ += device == kNoDevice && !event.has(flag::kGuest) ? 1 : 0;
    return device;
  }
  const Event& taken = block->second.event;
  const DeviceOrdinal device = taken.device;
  DeviceAccount& account = accounts_.of(device);
  account.remove(block->second, event.time);
  if (event.has(flag::kDeferred) && pending_.emplace(block->first, taken).second) {
    account.change_pending(taken, 1, event.time);
  }
  if (taken.has(flag::kGuest)) {
    guests_.erase({event.address, event.pool});
  }
  blocks_.erase(block);
  return device;
}

DeviceOrdinal Blocks::free_unmapped(const AddressInPool& place, uint64_t time) {
  const auto unmapped = unmapped_blocks_.extract(place);
  if (unmapped.empty()) {
    return kNoDevice;
  }
  guests_.erase(place);
  DeviceAccount& account = accounts_.of(unmapped.mapped().event.device);
  account.change_unmapped(unmapped.mapped().event, -1, time);
  account.count_free();
  return unmapped.mapped().event.device;
}

void Blocks::mark_reusable(const Event& event) {
  const auto pending = pending_.extract(key_of(event.pool, event.address));
  if (!pending.empty()) {
    const Event& taken = pending.mapped();
    accounts_.of(taken.device).change_pending(taken, -1, event.time);
  }
}

// A pool that reports only its total is modelled as one block, attributed to the latest change.
void Blocks::set_total(const Event& event) {
  DeviceAccount& account = accounts_.of(event.device);
  const uint64_t key = key_of(event.pool, event.device);
  if (const auto before = blocks_.extract(key); !before.empty()) {
    accounts_.of(before.mapped().event.device).remove(before.mapped(), event.time);
  }
  if (event.size != 0) {
    LiveMemory& total = blocks_[key];
    total.event = event;
    total.event.stream = kUnknownStream;
    account.add(total, event.time);
  }
}

DeviceOrdinal Blocks::free_guests_in(PoolId pool, uint64_t address, uint64_t size, uint64_t time) {
  DeviceOrdinal device = kNoDevice;
  auto next = guests_.lower_bound({address, PoolId::kNone});
  while (next != guests_.end() && next->first - address < size) {
    const AddressInPool place = *next++;
    if (pool == PoolId::kNone ? !unmapped_blocks_.contains(place) : pool == place.second) {
      device =
          free({.time = time, .address = place.first, .pool = place.second, .flags = flag::kGuest});
    }
  }
  return device;
}

void Blocks::unmap_blocks_in(const Event& segment, uint64_t time) {
  std::erase_if(blocks_, [&](const auto& entry) {
    const Event& taken = entry.second.event;
    const bool is_in_it = taken.pool == segment.pool && taken.kind == Kind::kBlockAllocate &&
                          taken.address - segment.address < segment.size;
    if (is_in_it) {
      free_unmapped({taken.address, taken.pool}, time);
      DeviceAccount& account = accounts_.of(taken.device);
      account.suspend(entry.second, time);
      account.change_unmapped(taken, 1, time);
      unmapped_blocks_.emplace(AddressInPool{taken.address, taken.pool}, entry.second);
    }
    return is_in_it;
  });
}

void Blocks::remap_blocks_in(const Event& segment, uint64_t time) {
  auto next = unmapped_blocks_.lower_bound({segment.address, PoolId::kNone});
  while (next != unmapped_blocks_.end() && next->first.first - segment.address < segment.size) {
    const LiveMemory unmapped = unmapped_blocks_.extract(next++).mapped();
    DeviceAccount& account = accounts_.of(unmapped.event.device);
    account.change_unmapped(unmapped.event, -1, time);
    const auto [block, is_new] =
        blocks_.try_emplace(key_of(unmapped.event.pool, unmapped.event.address), unmapped);
    if (is_new) {
      account.resume(block->second, time);
    }
  }
}

LiveMemory* Blocks::find(PoolId pool, uint64_t address) {
  const auto block = blocks_.find(key_of(pool, address));
  return block != blocks_.end() ? &block->second : nullptr;
}

void Blocks::list(DeviceOrdinal device, std::vector<const LiveMemory*>& live) const {
  for (const auto& [key, block] : blocks_) {
    if (block.event.device == device) {
      live.push_back(&block);
    }
  }
}

}  // namespace vramtap::ledger
