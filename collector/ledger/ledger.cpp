#include "collector/ledger/ledger.h"

namespace vramtap::ledger {
namespace {

bool needs_device(Kind kind) {
  switch (kind) {
    case Kind::kFree:
    case Kind::kRetract:
    case Kind::kHandleRetain:
    case Kind::kHandleRelease:
    case Kind::kMap:
    case Kind::kUnmap:
    case Kind::kContextDestroy:
    case Kind::kDriverFailure:
    case Kind::kGap:
    case Kind::kBackwardBegin:
    case Kind::kBackwardEnd:
    case Kind::kMark:
    case Kind::kCardQuery:
    case Kind::kRegionBegin:
    case Kind::kRegionEnd:
    case Kind::kQuestion:
    case Kind::kPoolSettings:
    case Kind::kCensus:
    case Kind::kRetained:
    case Kind::kShared:
      return false;
    default:
      return true;
  }
}

}  // namespace

void Ledger::define(const pb::Pool& pool) {
  accounts_.process.pools[static_cast<uint8_t>(pool.id())] = {static_cast<PoolId>(pool.parent()),
                                                              static_cast<Detail>(pool.detail())};
}

DeviceOrdinal Ledger::apply(Event event) {
  time_ = std::max(time_, event.time);
  event.time = time_;
  ++events_;
  return apply_as_timed(event);
}

DeviceOrdinal Ledger::apply_as_timed(Event event) {
  accounts_.process.stack = event.stack;
  if (event.has(flag::kGuest) && event.kind >= Kind::kSegmentGain &&
      event.kind <= Kind::kBlockFree) {
    return apply_guest(event);
  }
  if (event.kind >= Kind::kWatch && event.kind <= Kind::kExposed) {
    if (keeps_uses_) {
      follow_uses(event);
    }
    return kNoDevice;
  }
  // A thread with no context can allocate host memory. That is counted under the first device.
  if (event.device == kNoDevice && needs_device(event.kind)) {
    event.device = accounts_.by_device.empty() ? 0 : accounts_.by_device.begin()->first;
  }
  failures_.follow(event);
  switch (event.kind) {
    case Kind::kBackwardBegin:
    case Kind::kBackwardEnd:
      follow_backward(event);
      break;
    case Kind::kBlockAllocate:
      // A pool that reports no requested size reports no segments either, so a block is its claim.
      if (event.requested() == 0) {
        driver_.claim_late(event);
      }
      blocks_.take(event);
      break;
    case Kind::kBlockFree:
      blocks_.free(event);
      break;
    case Kind::kBlockReusable:
      blocks_.mark_reusable(event);
      break;
    case Kind::kSegmentGain:
      driver_.claim_late(event);
      accounts_.of(event.device).gain_segment(event);
      break;
    case Kind::kSegmentLose:
      accounts_.of(event.device).lose_segments(event);
      break;
    case Kind::kPoolReserved:
      accounts_.of(event.device).set_pool_reserved(event);
      break;
    case Kind::kPoolUsed:
      blocks_.set_total(event);
      break;
    case Kind::kPoolFailure:
    case Kind::kDriverFailure:
      failures_.add(event);
      break;
    case Kind::kPoolCap:
      failures_.note_cap(event);
      break;
    case Kind::kPoolSettings:
      pool_settings_ = event;
      break;
    case Kind::kGraphCaptured:
      accounts_.of(event.device).count_captured_graph();
      break;
    case Kind::kRetained:
      set_retainer(event);
      break;
    case Kind::kCensus:
      end_census(event);
      break;
    case Kind::kSample:
      accounts_.of(event.device).take_sample(event.size, event.time);
      break;
    case Kind::kOverheadCall:
      accounts_.of(event.device).note_overhead_call(event);
      break;
    case Kind::kGap:
      lost_events_ += event.size;
      break;
    case Kind::kRegionBegin:
      regions_.begin(event);
      break;
    case Kind::kRegionEnd:
      regions_.end(event);
      break;
    case Kind::kMark:
      marks_.add(event, accounts_);
      break;
    case Kind::kCardQuery:
      if (event.device != kNoDevice) {
        accounts_.of(event.device).note_query(event);
      }
      break;
    default:
      return apply_to_driver(event);
  }
  return event.device;
}

DeviceOrdinal Ledger::apply_guest(Event event) {
  if (event.kind == Kind::kBlockFree) {
    return event.size == 0
               ? blocks_.free(event)
               : blocks_.free_guests_in(event.pool, event.address, event.size, event.time);
  }
  if (event.kind == Kind::kSegmentLose) {
    blocks_.free_guests_in(event.pool, event.address, event.size, event.time);
    for (auto& [device, account] : accounts_.by_device) {
      account.lose_segments(event);
    }
    return kNoDevice;
  }
  if (!locate_guest(event)) {
    return kNoDevice;
  }
  failures_.follow(event);
  if (event.kind == Kind::kBlockAllocate) {
    blocks_.take(event);
  } else {
    accounts_.of(event.device).gain_segment(event);
  }
  return event.device;
}

// Sets the device of a guest's new block or segment, and flags it as kBacking if its bytes are
// already counted. Returns false if it is not in device memory.
bool Ledger::locate_guest(Event& guest) {
  const Event* allocation = driver_.find(guest.address);
  if (allocation == nullptr || !allocation->takes_device_memory()) {
    return false;
  }
  guest.device = allocation->device;
  DeviceAccount& account = accounts_.of(guest.device);
  // A pool that has declared a part of an allocation as its segment does not own the rest.
  const bool may_claim =
      guest.kind == Kind::kSegmentGain
          ? guest.address == allocation->address && guest.size >= allocation->size
          : !account.has_segment_at(guest.pool, guest.address);
  if (may_claim && !allocation->has(flag::kBacking)) {
    Event claim = guest;
    claim.address = allocation->address;
    driver_.claim_late(claim);
  }
  if (allocation->pool != guest.pool || !allocation->has(flag::kBacking)) {
    guest.flags |= flag::kBacking;
    account.note_nesting(guest.pool, allocation->pool);
  }
  return true;
}

// When driver memory goes away, so do the blocks and segments in it.
DeviceOrdinal Ledger::apply_to_driver(const Event& event) {
  const DeviceOrdinal device = driver_.apply(event);
  for (const DriverMemory::ChangedRange& range : driver_.take_changed_ranges()) {
    DeviceAccount& account = accounts_.of(range.device);
    if (range.is_mapped) {
      for (const Event& segment : account.remap_segments(range.address, range.size, event.time)) {
        blocks_.remap_blocks_in(segment, event.time);
      }
      continue;
    }
    if (event.kind == Kind::kUnmap) {
      for (const Event& segment : account.unmap_segments(range.address, range.size, event.time)) {
        blocks_.unmap_blocks_in(segment, event.time);
      }
    }
    blocks_.free_guests_in(PoolId::kNone, range.address, range.size, event.time);
    account.lose_guest_segments(range.address, range.size, event.time);
  }
  return device;
}

void Ledger::request_snapshot(DeviceOrdinal device) {
  accounts_.of(device).request_snapshot(time_);
}

ring::Reply Ledger::reply_to(const Event& question) const {
  std::optional<RegionUsageByDevice> usage_by_device = regions_.measure(question.address);
  const bool knows_region = usage_by_device.has_value();
  if (!knows_region) {
    usage_by_device.emplace();
    for (const auto& [device, account] : accounts_.by_device) {
      (*usage_by_device)[device].peak = account.figures().allocated_peak;
    }
  }
  const auto busiest = std::ranges::max_element(*usage_by_device, {}, [](const auto& entry) {
    return std::pair(entry.second.peak - entry.second.start, entry.second.peak);
  });
  const DeviceOrdinal device = question.device == kNoDevice && busiest != usage_by_device->end()
                                   ? busiest->first
                                   : question.device;
  const DeviceFigures now = figures(device);
  return {.allocated = now.allocated,
          .peak = (*usage_by_device)[device].peak,
          .at_start = (*usage_by_device)[device].start,
          .reserved = now.reserved,
          .footprint = now.overhead ? now.reserved - now.spilled + *now.overhead : 0,
          .failures = failures_.count(),
          .lost_events = lost_events_,
          .knows_region = knows_region ? 1U : 0U};
}

// Passes that overlap, on several threads, count as one.
void Ledger::follow_backward(const Event& event) {
  const bool begins = event.kind == Kind::kBackwardBegin;
  const bool was_in_backward = backward_passes_under_way_ > 0;
  if (begins || was_in_backward) {
    backward_passes_under_way_ += begins ? 1 : -1;
  }
  if (was_in_backward == (backward_passes_under_way_ > 0)) {
    return;
  }
  ++accounts_.process.phase;
  for (auto& [device, account] : accounts_.by_device) {
    if (begins) {
      account.begin_backward();
    } else {
      account.end_backward(event.time);
    }
  }
}

void Ledger::follow_uses(const Event& event) {
  if (event.kind == Kind::kWatch) {
    set_watch(event);
  } else if (event.kind == Kind::kExposed) {
    accounts_.process.exposed.add(event.address, event.size);
  }
  for (auto& [device, account] : accounts_.by_device) {
    if (event.kind == Kind::kUsed) {
      account.add_use(event);
    } else if (event.kind == Kind::kUnseenUse) {
      account.add_unseen_use(event.time);
    }
  }
}

void Ledger::set_watch(const Event& event) {
  const auto watch = static_cast<Watch>(event.size);
  if (watch > Watch::kEnding || (watch == Watch::kEnding && !is_watching())) {
    return;
  }
  const bool begins = watch == Watch::kOn && !is_watching();
  accounts_.process.watch = watch;
  accounts_.process.watched_since = event.time;
  for (auto& [device, account] : accounts_.by_device) {
    std::vector<LiveMemory*> live;
    for (const LiveMemory* memory :
         begins ? live_memory(device) : std::vector<const LiveMemory*>()) {
      live.push_back(const_cast<LiveMemory*>(memory));  // this ledger owns it
    }
    account.set_watch(watch, live, event.time);
  }
}

const LiveMemory* Ledger::watched_block_at(uint64_t address) const {
  for (const auto& [device, account] : accounts_.by_device) {
    if (const LiveMemory* block = account.uses().block_at(address)) {
      return block;
    }
  }
  return nullptr;
}

EndOfUse Ledger::end_of_use(const LiveMemory& block) const {
  const auto account = accounts_.by_device.find(block.event.device);
  return account != accounts_.by_device.end() ? account->second.uses().end_of(block) : EndOfUse{};
}

void Ledger::set_retainer(const Event& event) {
  LiveMemory* block = blocks_.find(event.pool, event.address);
  if (block = block != nullptr ? block : driver_.starting_at(event.address); block != nullptr) {
    block->retainer = static_cast<uint32_t>(event.extra);
    block->owner = static_cast<uint32_t>(event.size);
  }
}

void Ledger::end_census(const Event& event) {
  censuses_.set_count(censuses_.count() + 1);
  censuses_.set_last_time(event.time);
  censuses_.set_pause(censuses_.pause() + event.extra);
  censuses_.set_longest_pause(std::max(censuses_.longest_pause(), event.extra));
  censuses_.set_cut_short(censuses_.cut_short() + (event.address != 0 ? 1 : 0));
  for (auto& [device, account] : accounts_.by_device) {
    account.end_census(live_memory(device), event);
  }
}

std::vector<const LiveMemory*> Ledger::allocated_memory() const {
  std::vector<const LiveMemory*> all;
  for (const auto& [device, account] : accounts_.by_device) {
    std::ranges::copy_if(live_memory(device), std::back_inserter(all), &LiveMemory::is_allocated);
  }
  return all;
}

bool Ledger::is_far_from_keyframe(uint64_t events) const {
  // A reader plays this many in a tenth of a second. A keyframe costs about as much disk as eight
  // events for each live block.
  constexpr uint64_t kFewestEventsBetweenKeyframes = uint64_t{1} << 19;
  constexpr uint64_t kEventsBetweenKeyframesPerBlock = 64;
  return events_ - events >=
         std::max(kFewestEventsBetweenKeyframes, kEventsBetweenKeyframesPerBlock * live_blocks());
}

DeviceFigures Ledger::figures_of_all() const {
  DeviceFigures all;
  for (const auto& [device, account] : accounts_.by_device) {
    const DeviceFigures own = account.figures();
    all.in_use += own.in_use;
    all.allocated_peak += own.allocated_peak;
    all.allocations += own.allocations;
  }
  return all;
}

DeviceFigures Ledger::figures(DeviceOrdinal device) const {
  const auto found = accounts_.by_device.find(device);
  return found != accounts_.by_device.end() ? found->second.figures() : DeviceFigures{};
}

PoolFigures Ledger::pool_figures(DeviceOrdinal device, PoolId pool) const {
  const auto found = accounts_.by_device.find(device);
  return found != accounts_.by_device.end() ? found->second.pool_figures(pool) : PoolFigures{};
}

std::vector<const LiveMemory*> Ledger::live_memory(DeviceOrdinal device) const {
  std::vector<const LiveMemory*> live;
  driver_.list(device, live);
  blocks_.list(device, live);
  return live;
}

pb::Summary Ledger::summarize(uint64_t time) const {
  pb::Summary summary;
  summary.set_time(std::max(time, time_));
  for (const auto& [device, account] : accounts_.by_device) {
    pb::DeviceSummary& out = *summary.add_devices();
    out.set_ordinal(device);
    account.write(live_memory(device), summary.time(), out);
  }
  failures_.write(summary);
  marks_.write(summary);
  regions_.write(summary);
  if (censuses_.count() != 0) {
    *summary.mutable_censuses() = censuses_;
  }
  summary.set_events(events_);
  summary.set_phase(accounts_.process.phase);
  summary.set_lost_events(lost_events_);
  summary.set_unseen_frees(driver_.unseen_frees());
  summary.set_unmatched_frees(driver_.unmatched_frees() + blocks_.unmatched_frees());
  return summary;
}

}  // namespace vramtap::ledger
