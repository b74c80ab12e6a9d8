#include "collector/ledger/driver_memory.h"

#include <algorithm>

namespace vramtap::ledger {
namespace {

Event implied_segment(const Event& memory, uint64_t time) {
  return {.time = time,
          .address = memory.address,
          .size = memory.size,
          .stream = kUnknownStream,
          .stack = memory.stack,
          .kind = Kind::kSegmentGain,
          .pool = memory.pool,
          .flags = static_cast<uint8_t>(flag::kImpliedSegment |
                                        (memory.kind == Kind::kMap ? flag::kExpandable : 0))};
}

}  // namespace

DeviceOrdinal DriverMemory::apply(const Event& event) {
  switch (event.kind) {
    case Kind::kAllocate:
      if (event.memory == Memory::kGraphNode) {
        graph_addresses_.insert(event.address);
        return event.device;
      }
      return event.address != 0 ? create(addresses_, event.address, event) : event.device;
    case Kind::kFree:
      return release(addresses_, event.address, event);
    case Kind::kHandleCreate:
      return create(handles_, event.extra, event);
    case Kind::kHandleRetain:
      return retain(event);
    case Kind::kHandleRelease:
      return release(handles_, event.extra, event);
    case Kind::kMap:
      return map(event);
    case Kind::kUnmap:
      return unmap(event);
    case Kind::kRetract:
      retract(event);
      return event.device;
    case Kind::kShared:
      share(event);
      return kNoDevice;
    case Kind::kContextCreate:
      if (contexts_.emplace(event.extra, event.device).second) {
        accounts_.of(event.device).count_contexts(1);
      }
      return event.device;
    case Kind::kContextDestroy:
      return destroy_context(event);
    default:
      return event.device;
  }
}

DeviceOrdinal DriverMemory::create(ReferenceMap& table, uint64_t key, const Event& event) {
  const auto old = table.find(key);
  if (old != table.end()) {
    if (event.memory == Memory::kImported &&
        old->second.allocation->memory.event.memory == Memory::kImported) {
      return add_reference(table, key, old->second, event.time);
    }
    // The key is still in use, so the release of its previous memory was not seen.
    const auto is_plain = [](const Event& one) {
      return one.kind == Kind::kAllocate && one.memory == Memory::kDevice;
    };
    unseen_frees_ += is_plain(event) && is_plain(old->second.origin) ? 1 : 0;
    for (uint64_t count = old->second.count; count > 0; --count) {
      drop_reference(table, old, event.time);
    }
  }
  return add_reference(table, key,
                       {std::make_shared<DriverAllocation>(DriverAllocation{{event}}), 0, event},
                       event.time);
}

DeviceOrdinal DriverMemory::add_reference(ReferenceMap& table, uint64_t key,
                                          const Reference& reference, uint64_t time) {
  Reference& entry =
      table.try_emplace(key, Reference{reference.allocation, 0, reference.origin}).first->second;
  LiveMemory& memory = entry.allocation->memory;
  DeviceAccount& account = accounts_.of(memory.event.device);
  ++entry.count;
  if (entry.allocation->references++ == 0) {
    account.add(memory, time);
  }
  if (entry.origin.has(flag::kImpliedSegment)) {
    account.gain_segment(implied_segment(entry.origin, time));
  }
  if (&table == &mappings_ && memory.event.has(flag::kBacking)) {
    changed_.push_back({key, entry.origin.size, memory.event.device, true});
  }
  return memory.event.device;
}

DeviceOrdinal DriverMemory::drop_reference(ReferenceMap& table, ReferenceMap::iterator entry,
                                           uint64_t time) {
  const Reference reference = entry->second;
  const LiveMemory& memory = reference.allocation->memory;
  DeviceAccount& account = accounts_.of(memory.event.device);
  if (--entry->second.count == 0) {
    if (&table != &handles_ && memory.event.takes_device_memory()) {
      changed_.push_back({entry->first, reference.origin.size, memory.event.device, false});
    }
    table.erase(entry);
  }
  if (reference.origin.has(flag::kImpliedSegment)) {
    account.lose_implied_segments(reference.origin.address, reference.origin.size, time);
  }
  if (--reference.allocation->references == 0) {
    account.remove(memory, time);
  }
  return memory.event.device;
}

DriverMemory::LastRelease& DriverMemory::start_release(ReferenceMap& table, const Event& event) {
  LastRelease& released = last_releases_[event.thread];
  released.table = &table;
  released.entries.clear();
  released.unmatched = false;
  return released;
}

DeviceOrdinal DriverMemory::release(ReferenceMap& table, uint64_t key, const Event& event) {
  LastRelease& released = start_release(table, event);
  const auto entry = table.find(key);
  if (entry == table.end()) {
    // Multicast objects have handles too, and graphs free their own addresses.
    released.unmatched = event.kind == Kind::kFree && !graph_addresses_.contains(key);
    unmatched_frees_ += released.unmatched ? 1 : 0;
    return event.device;
  }
  released.entries.emplace_back(*entry);
  return drop_reference(table, entry, event.time);
}

DeviceOrdinal DriverMemory::retain(const Event& event) {
  if (const auto handle = handles_.find(event.extra);
      event.address == 0 && handle != handles_.end()) {  // from a keyframe
    return add_reference(handles_, event.extra, handle->second, event.time);
  }
  auto mapping = mappings_.upper_bound(event.address);
  if (mapping == mappings_.begin()) {
    return event.device;
  }
  --mapping;
  return event.address - mapping->first < mapping->second.origin.size
             ? add_reference(handles_, event.extra, {mapping->second.allocation}, event.time)
             : event.device;
}

DeviceOrdinal DriverMemory::map(const Event& event) {
  const auto handle = handles_.find(event.extra);
  if (handle == handles_.end()) {
    return event.device;
  }
  const std::shared_ptr<DriverAllocation> allocation = handle->second.allocation;
  if (const auto old = mappings_.find(event.address); old != mappings_.end()) {
    drop_reference(mappings_, old, event.time);
  }
  if (allocation->is_shared) {
    accounts_.process.exposed.add(event.address, event.size);
  }
  LiveMemory& memory = allocation->memory;
  if (memory.event.address == 0) {
    memory.event.address = event.address;
  }
  if (memory.event.memory == Memory::kImported && memory.event.size < event.size) {
    Event sized = memory.event;
    sized.size = event.size;
    replace_event(memory, sized, event.time);
  }
  return add_reference(mappings_, event.address, {allocation, 0, event}, event.time);
}

DeviceOrdinal DriverMemory::unmap(const Event& event) {
  LastRelease& released = start_release(mappings_, event);
  DeviceOrdinal device = event.device;
  auto next = mappings_.lower_bound(event.address);
  while (next != mappings_.end() && next->first - event.address < event.size) {
    released.entries.emplace_back(*next);
    device = drop_reference(mappings_, next++, event.time);
  }
  return device;
}

void DriverMemory::retract(const Event& event) {
  const auto found = last_releases_.find(event.thread);
  if (found == last_releases_.end()) {
    return;
  }
  const LastRelease& released = found->second;
  unmatched_frees_ -= released.unmatched ? 1 : 0;
  for (const auto& [key, reference] : released.entries) {
    const auto now = released.table->find(key);
    if (now != released.table->end() &&
        (now->second.allocation != reference.allocation || released.table == &mappings_)) {
      continue;  // given out again, so the release did succeed
    }
    const LiveMemory& memory = reference.allocation->memory;
    const bool had_left = reference.allocation->references == 0;
    add_reference(*released.table, key, reference, event.time);
    if (had_left) {
      accounts_.of(memory.event.device).undo_counts(memory, memory);
    }
  }
  last_releases_.erase(found);
}

void DriverMemory::share(const Event& event) {
  if (const Event* whole = event.address != 0 ? find(event.address) : nullptr) {
    accounts_.process.exposed.add(whole->address, whole->size);
  }
  const auto handle = event.address == 0 ? handles_.find(event.extra) : handles_.end();
  if (handle == handles_.end() || std::exchange(handle->second.allocation->is_shared, true)) {
    return;
  }
  for (const auto& [address, mapping] : mappings_) {
    if (mapping.allocation == handle->second.allocation) {
      accounts_.process.exposed.add(address, mapping.origin.size);
    }
  }
}

DeviceOrdinal DriverMemory::destroy_context(const Event& event) {
  // Stream-ordered and virtual memory have no context, and outlive it.
  for (auto next = addresses_.begin(); next != addresses_.end();) {
    const auto entry = next++;
    if (event.extra != 0 && entry->second.allocation->memory.event.extra == event.extra) {
      for (uint64_t count = entry->second.count; count > 0; --count) {
        drop_reference(addresses_, entry, event.time);
      }
    }
  }
  const auto context = contexts_.extract(event.extra);
  if (context.empty()) {
    return event.device;
  }
  accounts_.of(context.mapped()).count_contexts(-1);
  return context.mapped();
}

void DriverMemory::replace_event(LiveMemory& memory, const Event& changed, uint64_t time) {
  DeviceAccount& account = accounts_.of(memory.event.device);
  const LiveMemory before = memory;
  account.remove(before, time);
  memory.event = changed;
  account.add(memory, time);
  account.undo_counts(before, memory);
}

void DriverMemory::claim_late(const Event& claim) {
  const auto entry = addresses_.find(claim.address);
  if (entry == addresses_.end()) {
    return;
  }
  LiveMemory& memory = entry->second.allocation->memory;
  if (!memory.is_allocated() || memory.event.pool != PoolId::kNone ||
      memory.event.memory != Memory::kDevice) {
    return;
  }
  Event claimed = memory.event;
  claimed.pool = claim.pool;
  claimed.flags |=
      flag::kBacking | (claim.kind == Kind::kBlockAllocate ? flag::kImpliedSegment : 0);
  replace_event(memory, claimed, claim.time);
  entry->second.origin = claimed;
  if (claimed.has(flag::kImpliedSegment)) {
    accounts_.of(claimed.device).gain_segment(implied_segment(claimed, claim.time));
  }
}

const Event* DriverMemory::find(uint64_t address) const {
  for (const ReferenceMap* table : {&addresses_, &mappings_}) {
    if (const auto after = table->upper_bound(address); after != table->begin()) {
      const auto& [start, reference] = *std::prev(after);
      if (address - start < reference.origin.size) {
        return &reference.allocation->memory.event;
      }
    }
  }
  return nullptr;
}

void DriverMemory::list(DeviceOrdinal device, std::vector<const LiveMemory*>& live) const {
  std::unordered_set<const DriverAllocation*> seen;
  for (const ReferenceMap* table : {&addresses_, &handles_, &mappings_}) {
    for (const auto& [key, reference] : *table) {
      if (reference.allocation->memory.event.device == device &&
          seen.insert(reference.allocation.get()).second) {
        live.push_back(&reference.allocation->memory);
      }
    }
  }
}

}  // namespace vramtap::ledger
