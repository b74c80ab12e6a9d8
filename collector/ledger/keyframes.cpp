// A keyframe is a list of ordinary events, so no part of the ledger's own layout gets into a file.
#include <algorithm>
#include <cstring>
#include <set>

#include "collector/ledger/ledger.h"

namespace vramtap::ledger {
namespace {

using State = std::vector<trace::StateEvent>;

// The event that takes this one back. Nothing for one that a later one simply replaces.
std::optional<Event> undoing(const Event& made) {
  Event undo{.address = made.address, .device = made.device, .pool = made.pool};
  undo.flags = made.flags & flag::kGuest;
  switch (made.kind) {
    case Kind::kAllocate:
      undo.kind = Kind::kFree;
      return undo;
    case Kind::kHandleCreate:
    case Kind::kHandleRetain:
      undo.kind = Kind::kHandleRelease;
      undo.extra = made.extra;
      return undo;
    case Kind::kMap:
    case Kind::kSegmentGain:
      undo.kind = made.kind == Kind::kMap ? Kind::kUnmap : Kind::kSegmentLose;
      undo.size = made.size;
      return undo;
    case Kind::kBlockAllocate:
      undo.kind = Kind::kBlockFree;
      return undo;
    case Kind::kPoolReserved:
    case Kind::kPoolUsed:
      undo.kind = made.kind;
      return undo;
    default:
      return std::nullopt;
  }
}

struct ByBytes {
  bool operator()(const Event* one, const Event* other) const {
    return std::memcmp(one, other, sizeof(Event)) < 0;
  }
};
static_assert(std::has_unique_object_representations_v<Event>);

std::set<const Event*, ByBytes> events_of(const State& state) {
  std::set<const Event*, ByBytes> events;
  for (const trace::StateEvent& one : state) {
    events.insert(&one.event);
  }
  return events;
}

}  // namespace

void DriverMemory::add_state(State& state) const {
  for (const auto& [context, device] : contexts_) {
    state.push_back({{.extra = context, .kind = Kind::kContextCreate, .device = device}});
  }
  for (const auto& [address, reference] : addresses_) {
    const LiveMemory& memory = reference.allocation->memory;
    state.insert(state.end(), reference.count, {memory.event, memory.phase});
  }
  struct Virtual {
    const DriverAllocation* allocation = nullptr;
    uint64_t handle = 0;
    uint64_t holds = 0;  // of the handle
    std::vector<Event> mappings;
  };
  std::map<std::pair<DeviceOrdinal, uint64_t>, Virtual> by_serial;
  const auto entry_of = [&](const Reference& reference) -> Virtual& {
    const LiveMemory& memory = reference.allocation->memory;
    Virtual& entry = by_serial[{memory.event.device, memory.serial}];
    entry.allocation = reference.allocation.get();
    return entry;
  };
  for (const auto& [address, reference] : mappings_) {
    Virtual& entry = entry_of(reference);
    entry.mappings.push_back(reference.origin);
    // Its own handle may have been released, and given to other memory.
    entry.handle = entry.mappings.front().address | uint64_t{1} << 63;
  }
  for (const auto& [handle, reference] : handles_) {
    entry_of(reference).handle = handle;
    entry_of(reference).holds = reference.count;
  }
  for (auto& [serial, entry] : by_serial) {
    const auto add = [&, &own = entry](Event event) {
      event.extra = own.handle;
      state.push_back({event, own.allocation->memory.phase});
    };
    add(entry.allocation->memory.event);
    std::ranges::for_each(entry.mappings, add);
    for (uint64_t hold = 1; hold < entry.holds; ++hold) {
      add({.size = hold, .kind = Kind::kHandleRetain});  // the size tells them apart
    }
    if (entry.holds == 0 || entry.allocation->is_shared) {
      add({.kind = entry.holds == 0 ? Kind::kHandleRelease : Kind::kShared});
    }
  }
}

void DeviceAccount::add_state(DeviceOrdinal device, State& state) const {
  for (const auto& [id, pool] : pools_) {
    for (const auto& [address, segment] : pool.segments.by_address()) {
      if (!segment.event.has(flag::kImpliedSegment)) {
        state.push_back({segment.event});
        state.back().event.device = device;
      }
    }
    for (const auto& [handle, bytes] : pool.reserved_by_cuda_pool) {
      state.push_back({{.address = handle,
                        .size = bytes,
                        .kind = Kind::kPoolReserved,
                        .device = device,
                        .pool = id}});
    }
  }
  if (overhead_) {
    state.push_back({{.size = reserved_.current - spilled_.current + *overhead_,
                      .kind = Kind::kSample,
                      .device = device}});
  }
}

trace::Keyframe Ledger::keyframe() const {
  trace::Keyframe keyframe;
  pb::Keyframe& head = keyframe.head;
  head.set_time(time_);
  head.set_events(events_);
  head.set_phase(accounts_.process.phase);
  head.set_backward_passes(backward_passes_under_way_);
  head.set_failure_count(failures_.count());
  State& state = keyframe.state;
  State retainers;
  driver_.add_state(state);
  for (const auto& [device, account] : accounts_.by_device) {
    account.add_state(device, state);
    pb::Level& ticks = *head.add_ticks();
    ticks.set_device(device);
    ticks.set_bytes(account.uses().tick());
    std::vector<const LiveMemory*> live = live_memory(device);
    std::ranges::sort(live, {}, &LiveMemory::serial);
    for (const LiveMemory* memory : live) {
      const Event& made = memory->event;
      if (made.kind == Kind::kBlockAllocate || made.kind == Kind::kPoolUsed) {
        state.push_back({made, memory->phase});
      }
      if (memory->retainer != 0 || memory->owner != 0) {
        retainers.push_back({{.address = made.address,
                              .size = memory->owner,
                              .extra = memory->retainer,
                              .kind = Kind::kRetained,
                              .pool = made.pool}});
      }
    }
  }
  state.insert(state.end(), retainers.begin(), retainers.end());
  for (const auto& [start, end] : accounts_.process.exposed.ends()) {
    state.push_back({{.address = start, .size = end - start, .kind = Kind::kExposed}});
  }
  if (pool_settings_) {
    state.push_back({*pool_settings_});
  }
  if (is_watching()) {
    state.push_back({{.size = static_cast<uint64_t>(Watch::kOn), .kind = Kind::kWatch}});
  }
  return keyframe;
}

void Ledger::restart_from(const trace::Keyframe& later) {
  const State before = keyframe().state;
  const auto had = events_of(before);
  const auto has = events_of(later.state);
  const pb::Keyframe& head = later.head;
  time_ = std::max(time_, head.time());
  // Any block may have been used meanwhile.
  apply_as_timed({.time = time_, .size = static_cast<uint64_t>(Watch::kOff), .kind = Kind::kWatch});
  accounts_.process.phase = head.phase();
  for (auto old = before.rbegin(); old != before.rend(); ++old) {
    if (std::optional<Event> undo =
            has.contains(&old->event) ? std::nullopt : undoing(old->event)) {
      undo->time = time_;
      apply_as_timed(*undo);
    }
  }
  // The start of a stretch adds a tick.
  const bool watches = !later.state.empty() && later.state.back().event.kind == Kind::kWatch;
  for (const pb::Level& ticks : head.ticks()) {
    accounts_.of(static_cast<DeviceOrdinal>(ticks.device()))
        .resume_ticks(ticks.bytes() - (watches && ticks.bytes() != 0 ? 1 : 0));
  }
  for (const auto& [event, phase] : later.state) {
    if (!had.contains(&event) || !undoing(event)) {
      Event timed = event;
      timed.time = event.time != 0 ? event.time : time_;
      accounts_.process.phase = phase;
      apply_as_timed(timed);
    }
  }
  accounts_.process.phase = head.phase();
  backward_passes_under_way_ = head.backward_passes();
  failures_.resume_count(head.failure_count());
  events_ = head.events();
}

}  // namespace vramtap::ledger
