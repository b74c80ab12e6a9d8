#include "tools/load/snapshot/history.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "proto/ring/card.h"

namespace vramtap::tools {
namespace {

using EntryAction = HistoryEntry::Action;

// On an allocation that is alive at the dump.
constexpr uint8_t kHasSizeOfDump = 1;

Event segment_of(const HistoryEntry& entry) {
  return {.address = entry.address,
          .size = entry.size,
          .extra = entry.extra,
          .stream = entry.stream,
          .stack = entry.stack,
          .kind = Kind::kSegmentGain,
          .pool = entry.pool,
          .flags = static_cast<uint8_t>(entry.flags & flag::kExpandable)};
}

// Its size is 0 unless the entry gives it.
Event birth_of(const HistoryEntry& entry, StackId stack) {
  return {.address = entry.address,
          .size = entry.extra,
          .extra = entry.size,
          .stream = entry.stream,
          .stack = stack,
          .kind = Kind::kBlockAllocate,
          .pool = entry.pool};
}

Event birth_of(const DumpedBlock& block, const DumpedSegment& segment) {
  return {.address = block.address,
          .size = block.size,
          .extra = block.requested,
          .stream = segment.gain.stream,
          .stack = block.stack,
          .kind = Kind::kBlockAllocate,
          .pool = segment.gain.pool};
}

// The ledger counts reserved bytes by the driver's events.
Event backing_of(const Event& segment, uint64_t start, uint64_t end) {
  return {.address = start,
          .size = end - start,
          .stack = segment.stack,
          .kind = Kind::kAllocate,
          .pool = segment.pool,
          .flags = flag::kBacking};
}

}  // namespace

DeviceHistory::DeviceHistory(DeviceOrdinal ordinal, SnapshotContents& contents, Sink sink)
    : ordinal_(ordinal),
      device_(contents.devices.at(ordinal)),
      settings_(parse_settings(contents.settings)),
      sink_(std::move(sink)) {
  const auto has = [&](EntryAction action) {
    return std::ranges::count(device_.entries, action, &HistoryEntry::action) != 0;
  };
  has_free_requests_ = has(EntryAction::kFreeRequested);
  has_free_completions_ = has(EntryAction::kFreeCompleted);
  const bool frees_name_births = frees_repeat_allocations(device_.entries);
  find_segments_at_start();
  find_blocks_at_start(frees_name_births);
  for (HistoryEntry& entry : device_.entries) {
    const bool takes = entry.is_request() || entry.action == EntryAction::kGain;
    entry.stack = takes || !frees_name_births ? entry.stack : StackId::kNone;
  }
  mark_segments_that_made_room(device_.entries);
  passes_ = find_backward_passes(device_.entries, contents.stacks);
  // With context="state", only the dump has frames.
  for (const auto& [entry, block] : survivors_) {
    entry->stack = entry->stack != StackId::kNone ? entry->stack : block->stack;
  }
}

// Undoes the entries, from the last to the first.
void DeviceHistory::find_segments_at_start() {
  const auto put = [&](const Event& segment) {
    is_consistent_ &= segments_.cut(segment.address, segment.size).empty();
    segments_.add({segment});
  };
  for (const DumpedSegment& segment : device_.segments) {
    put(segment.gain);
  }
  for (HistoryEntry& entry : std::views::reverse(device_.entries)) {
    if (entry.action == EntryAction::kLose) {
      Event segment = segment_of(entry);
      segment.stack = StackId::kNone;
      put(segment);
    } else if (entry.action == EntryAction::kGain) {
      // In older versions of PyTorch, only the dump names private pools.
      for (const ledger::LiveMemory& piece : segments_.cut(entry.address, entry.size)) {
        entry.extra = entry.extra != 0 ? entry.extra : piece.event.extra;
      }
    }
  }
}

// Those whose free comes with no allocation before it, and those of the dump that have no entry.
void DeviceHistory::find_blocks_at_start(bool frees_name_births) {
  std::unordered_map<uint64_t, HistoryEntry*> allocations;  // the latest at each address, or null
  for (HistoryEntry& entry : device_.entries) {
    if (entry.action == EntryAction::kAlloc) {
      allocations[entry.address] = &entry;
    } else if (entry.action == EntryAction::kFreeRequested ||
               entry.action == EntryAction::kFreeCompleted) {
      const auto [latest, is_new] = allocations.try_emplace(entry.address);
      latest->second = nullptr;
      if (is_new) {
        const bool is_pending = entry.action == EntryAction::kFreeCompleted && has_free_requests_;
        blocks_[entry.address] = {birth_of(entry, frees_name_births ? entry.stack : StackId::kNone),
                                  is_pending};
      }
    }
  }
  for (const DumpedSegment& segment : device_.segments) {
    for (const DumpedBlock& block : segment.blocks) {
      if (const auto latest = allocations.find(block.address); latest == allocations.end()) {
        blocks_[block.address] = {birth_of(block, segment), block.is_pending};
      } else if (latest->second != nullptr) {
        link_to_dump(*latest->second, block);
      }
    }
  }
  for (auto& [address, block] : blocks_) {
    block.birth.size =
        block.birth.size != 0 ? block.birth.size : size_of_block(address, block.birth.requested());
  }
}

void DeviceHistory::link_to_dump(HistoryEntry& entry, const DumpedBlock& block) {
  survivors_.emplace_back(&entry, &block);
  if (entry.extra == 0 && entry.size <= block.size) {
    entry.extra = block.size;
    entry.flags = kHasSizeOfDump;
  }
}

// The allocator rounds the request up, and takes it from the start of a free block. What is left
// of that block stays with it, unless it is worth splitting off.
uint64_t DeviceHistory::size_of_block(uint64_t address, uint64_t requested) const {
  const uint64_t size = settings_.block_for(requested);
  const ledger::LiveMemory* segment = segments_.find(address);
  if (segment == nullptr || segment->event.has(flag::kExpandable)) {
    return size;
  }
  uint64_t end = segment->event.address + segment->event.size;
  if (const auto after = blocks_.upper_bound(address); after != blocks_.end()) {
    end = std::min(end, after->first);
  }
  const uint64_t room = end - address;
  return room < size || settings_.splits(size, room - size) ? std::clamp(room, requested, size)
                                                            : room;
}

void DeviceHistory::emit(Event event) {
  event.device = ordinal_;
  event.thread = ordinal_ + 1;
  sink_(event);
}

void DeviceHistory::gain(const Event& segment) {
  lose(segment.address, segment.size, segment.stack);
  if (segments_.add({segment})) {
    emit(backing_of(segment, segment.address, segment.address + segment.size));
    emit(segment);
  }
}

void DeviceHistory::lose(uint64_t address, uint64_t size, StackId stack, uint8_t flags) {
  const auto whole_at = [&](uint64_t place) {
    const ledger::LiveMemory* found = size != 0 ? segments_.find(place) : nullptr;
    return found != nullptr ? found->event : Event{.address = place};
  };
  const uint64_t end = address + size;
  const Event first = whole_at(address);
  const Event last = whole_at(end - 1);
  for (const ledger::LiveMemory& gone : segments_.cut(address, size)) {
    const Event& piece = gone.event;
    emit({.address = piece.address == address ? first.address : piece.address,
          .stack = stack,
          .kind = Kind::kFree});
    emit({.address = piece.address,
          .size = piece.size,
          .stream = piece.stream,
          .stack = stack,
          .kind = Kind::kSegmentLose,
          .pool = piece.pool,
          .flags = flags});
  }
  if (first.address < address) {
    emit(backing_of(first, first.address, address));
  }
  if (last.address + last.size > end) {
    emit(backing_of(last, end, last.address + last.size));
  }
}

// A block that lies in no segment gets one, so that reserved bytes are never below allocated ones.
void DeviceHistory::allocate(HeldBlock block) {
  const Event& birth = block.birth;
  block.has_own_segment = segments_.find(birth.address) == nullptr;
  if (block.has_own_segment) {
    is_consistent_ = false;
    gain({.address = birth.address,
          .size = birth.size,
          .stream = birth.stream,
          .stack = birth.stack,
          .kind = Kind::kSegmentGain,
          .pool = birth.pool});
  }
  if (!block.is_pending) {
    emit(birth);
  }
  blocks_[birth.address] = block;
}

void DeviceHistory::free(uint64_t address, StackId stack, bool is_deferred) {
  const auto found = blocks_.find(address);
  if (found == blocks_.end() || found->second.is_pending) {
    is_consistent_ = false;
    return;
  }
  const Event& birth = found->second.birth;
  emit({.address = address,
        .size = birth.size,
        .stream = birth.stream,
        .stack = stack,
        .kind = Kind::kBlockFree,
        .pool = birth.pool,
        .flags = is_deferred ? flag::kDeferred : uint8_t{0}});
  found->second.is_pending = true;
  if (!is_deferred) {
    forget(address);
  }
}

void DeviceHistory::forget(uint64_t address) {
  if (const auto block = blocks_.extract(address); block && block.mapped().has_own_segment) {
    lose(address, block.mapped().birth.size, StackId::kNone);
  }
}

void DeviceHistory::play_start() {
  const ledger::Segments segments = std::exchange(segments_, {});
  for (const auto& [address, segment] : segments.by_address()) {
    gain(segment.event);
  }
  for (const auto& [address, block] : std::exchange(blocks_, {})) {
    free_blocks_in(address, std::max<uint64_t>(block.birth.requested(), 1));
    allocate(block);
  }
  begins_late_ = !segments_.by_address().empty();
}

// The memory is put to another use, so the frees of those blocks must be missing.
void DeviceHistory::free_blocks_in(uint64_t address, uint64_t size) {
  for (auto after = blocks_.lower_bound(address + size); after != blocks_.begin();
       after = blocks_.lower_bound(address + size)) {
    const Event birth = std::prev(after)->second.birth;
    if (birth.address + std::max<uint64_t>(birth.requested(), 1) <= address) {
      return;
    }
    is_consistent_ = false;
    play_completion({.address = birth.address});
  }
}

void DeviceHistory::play_allocation(const HistoryEntry& entry) {
  free_blocks_in(entry.address, std::max<uint64_t>(entry.size, 1));
  Event birth = birth_of(entry, entry.stack);
  const uint64_t size = size_of_block(entry.address, entry.size);
  has_known_settings_ &= entry.flags != kHasSizeOfDump || birth.size == size;
  birth.size = birth.size != 0 ? birth.size : size;
  allocate({birth});
}

void DeviceHistory::play_completion(const HistoryEntry& entry) {
  const auto found = blocks_.find(entry.address);
  if (found != blocks_.end() && found->second.is_pending) {
    emit(
        {.address = entry.address, .kind = Kind::kBlockReusable, .pool = found->second.birth.pool});
    forget(entry.address);
  } else if (found != blocks_.end()) {
    free(entry.address, entry.stack, false);
  }
}

// If the card had room, the pool refused by itself, under a memory fraction.
void DeviceHistory::play_oom(const HistoryEntry& entry) {
  Event failure{.address = entry.address,
                .size = settings_.segment_for(settings_.block_for(plausible(entry.size))),
                .extra = kOutOfMemoryResult,
                .stream = entry.stream,
                .stack = entry.stack,
                .kind = Kind::kDriverFailure,
                .pool = entry.pool,
                .flags = flag::kAskedByPool};
  if (entry.address <= failure.size + kDriverSlack) {
    emit(failure);
  }
  failure.size = entry.size;
  failure.extra = 0;
  failure.kind = Kind::kPoolFailure;
  failure.flags = 0;
  emit(failure);
}

void DeviceHistory::play_next() {
  const size_t index = next_++;
  const HistoryEntry& entry = device_.entries[index];
  if (next_pass_ < passes_.size() && passes_[next_pass_].first == index) {
    emit({.kind = Kind::kBackwardBegin});
  }
  switch (entry.action) {
    case EntryAction::kAlloc:
      play_allocation(entry);
      break;
    case EntryAction::kFreeRequested: {
      const HistoryEntry* after = next();
      const bool is_completed = after != nullptr && after->action == EntryAction::kFreeCompleted &&
                                after->address == entry.address;
      free(entry.address, entry.stack, has_free_completions_ && !is_completed);
      break;
    }
    case EntryAction::kFreeCompleted:
      play_completion(entry);
      break;
    case EntryAction::kGain:
      gain(segment_of(entry));
      break;
    case EntryAction::kLose:
      free_blocks_in(entry.address, entry.size);
      lose(entry.address, entry.size, entry.stack, entry.flags & flag::kMakesRoom);
      break;
    case EntryAction::kOom:
      play_oom(entry);
      break;
  }
  if (next_pass_ < passes_.size() && passes_[next_pass_].last == index) {
    ++next_pass_;
    if (next() != nullptr) {  // or else the dump may have been made inside the pass
      emit({.kind = Kind::kBackwardEnd});
    }
  }
}

void DeviceHistory::play_end() {
  std::map<uint64_t, Event> dumped;
  ledger::Segments segments;
  for (const DumpedSegment& segment : device_.segments) {
    segments.add({segment.gain});
    for (const DumpedBlock& block : segment.blocks) {
      if (!block.is_pending) {
        dumped[block.address] = birth_of(block, segment);
      }
    }
  }
  for (const auto& [address, block] : std::map(blocks_)) {
    const auto same = dumped.find(address);
    if (!block.is_pending && same != dumped.end() && same->second.size == block.birth.size) {
      dumped.erase(same);
    } else if (!block.is_pending) {
      is_consistent_ = false;
      free(address, StackId::kNone, false);
    }
  }
  for (const auto& [address, birth] : dumped) {
    is_consistent_ = false;
    allocate({birth});
  }
  const auto bytes_in = [](const ledger::Segments& all) {
    uint64_t bytes = 0;
    for (const auto& [address, segment] : all.by_address()) {
      bytes += segment.event.size;
    }
    return bytes;
  };
  if (bytes_in(segments) != bytes_in(segments_)) {
    is_consistent_ = false;
    lose(0, UINT64_MAX, StackId::kNone);
    for (const auto& [address, segment] : segments.by_address()) {
      gain(segment.event);
    }
  }
}

}  // namespace vramtap::tools
