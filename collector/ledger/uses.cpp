#include "collector/ledger/uses.h"

#include <algorithm>

namespace vramtap::ledger {

void UseTracker::set_watch(Watch watch, std::span<LiveMemory* const> live, uint64_t time,
                           uint64_t serial) {
  if (watch_ == Watch::kOff && watch == Watch::kOn) {
    ++stretches_;
    watched_since_ = time;
    serial_ = serial;
    unseen_ = {++tick_, time, serial};
    uint64_t bytes = 0;
    for (LiveMemory* block : live) {
      if (block->is_allocated()) {
        index(*block);
        bytes += block->event.size;
      }
    }
    needed_until_[serial] = bytes;
    if (stretches_ == 1 && serial != 0) {  // no launch came before, so all this is yet to be used
      peak_if_freed_.add_instant(serial);
      peak_if_freed_.raise_after(serial - 1, bytes);
    }
    watch_ = watch;
  } else if (watch_ != Watch::kOff && watch == Watch::kOff) {
    assume_all_used(time);
    watched_time_ += time - watched_since_;
    by_address_.clear();
    needed_until_.clear();
    watch_ = watch;
  } else if (watch_ != Watch::kOff) {
    watch_ = watch;
  }
}

void UseTracker::add(LiveMemory& block) {
  block.uses.last.serial = block.serial;
  block.uses.born = tick_;
  if (watch_ == Watch::kOff) {
    return;
  }
  serial_ = block.serial;
  index(block);
  needed_until_[serial_] += block.event.size;
  if (watch_ == Watch::kOn) {
    peak_if_freed_.add_instant(serial_);
    peak_if_freed_.raise_after(serial_ - 1, block.event.size);
  }
}

void UseTracker::remove(const LiveMemory& block) {
  if (watch_ == Watch::kOff) {
    return;
  }
  if (!end_of(block).last_possible) {
    peak_if_freed_.raise_after(needed_until(block), block.event.size);
  }
  forget_need(block);
  const auto entry = by_address_.find(block.event.address);
  if (entry != by_address_.end() && entry->second->serial == block.serial) {
    by_address_.erase(entry);
  }
}

// A kernel that is given one address in virtual memory may reach the handles that are mapped after
// it. So those are left out, and stay unknown.
void UseTracker::index(LiveMemory& block) {
  if (block.event.kind == Kind::kBlockAllocate || block.event.kind == Kind::kAllocate) {
    by_address_[block.event.address] = &block;
  }
}

uint64_t UseTracker::needed_until(const LiveMemory& block) const {
  return std::max(block.uses.last.serial, unseen_.serial);
}

void UseTracker::forget_need(const LiveMemory& block) {
  const auto entry = needed_until_.find(needed_until(block));
  if (entry != needed_until_.end() && entry->second > block.event.size) {
    entry->second -= block.event.size;
  } else if (entry != needed_until_.end()) {
    needed_until_.erase(entry);
  }
}

LiveMemory* UseTracker::block_at(uint64_t address) const {
  const auto after = by_address_.upper_bound(address);
  LiveMemory* block = after != by_address_.begin() ? std::prev(after)->second : nullptr;
  return block != nullptr && address - block->event.address < block->event.size ? block : nullptr;
}

void UseTracker::add_use(LiveMemory& block, const Event& use) {
  if (const uint64_t until = needed_until(block); until != serial_) {
    peak_if_freed_.raise_after(until, block.event.size);
    forget_need(block);
    needed_until_[serial_] += block.event.size;
  }
  SeenUses& uses = block.uses;
  ++tick_;
  uses.longest_gap = uses.count != 0 ? std::max(uses.longest_gap, tick_ - uses.last.tick) : 0;
  uses.last = {tick_, use.time, serial_};
  uses.count += uses.count < UINT32_MAX ? 1 : 0;
  uses.stack = use.stack;
}

void UseTracker::add_unseen_use(uint64_t time) {
  if (watch_ != Watch::kOff) {
    ++unseen_uses_;
    assume_all_used(time);
  }
}

void UseTracker::assume_all_used(uint64_t time) {
  uint64_t all = 0;
  for (const auto& [until, bytes] : needed_until_) {
    peak_if_freed_.raise_after(until, bytes);
    all += bytes;
  }
  needed_until_ = {{serial_, all}};
  unseen_ = {++tick_, time, serial_};
}

EndOfUse UseTracker::end_of(const LiveMemory& block) const {
  const SeenUses& uses = block.uses;
  if (uses.count == 0) {
    return {tick_};
  }
  EndOfUse end{.tick = tick_,
               .met_oom = block.serial <= oom_.serial && uses.last.tick <= oom_.tick,
               .is_exposed = exposed_->overlaps(block.event.address, block.event.size)};
  if (watch_ != Watch::kOff && !end.is_exposed) {
    end.last_possible = uses.last.tick > unseen_.tick ? uses.last : unseen_;
  }
  return end;
}

void UseTracker::write(std::span<const LiveMemory* const> live, uint64_t time,
                       pb::Uses& out) const {
  PeakIfFreed whole = peak_if_freed_;
  for (const LiveMemory* block : live) {
    if (watch_ != Watch::kOff && block->is_allocated() && !end_of(*block).last_possible) {
      whole.raise_after(needed_until(*block), block->event.size);
    }
  }
  out.set_ticks(tick_);
  out.set_unseen(unseen_uses_);
  out.set_stretches(stretches_);
  out.set_is_watching(watch_ != Watch::kOff);
  out.set_watched_time(watched_time_ + (watch_ != Watch::kOff ? time - watched_since_ : 0));
  out.set_peak_if_freed(whole.peak());
}

}  // namespace vramtap::ledger
