// The uses of one device's blocks.
#pragma once

#include <map>
#include <optional>
#include <span>

#include "collector/ledger/address_ranges.h"
#include "collector/ledger/live_memory.h"
#include "collector/ledger/peak_if_freed.h"
#include "trace.pb.h"

namespace vramtap::ledger {

// What is known of a block's uses when it is freed, or when a summary is made.
struct EndOfUse {
  uint64_t tick = 0;
  // Nothing if it may have been used to its end. That holds for a block that was never seen in use,
  // since it may have been reached in some way that is not seen at all.
  std::optional<UseInstant> last_possible;
  bool met_oom = false;
  bool is_exposed = false;
};

class UseTracker {
 public:
  explicit UseTracker(const AddressRanges& exposed) : exposed_(&exposed) {}

  // `live` is all the device's memory. It must stay where it is until it is removed.
  void set_watch(Watch watch, std::span<LiveMemory* const> live, uint64_t time, uint64_t serial);
  [[nodiscard]] Watch watch() const { return watch_; }

  // For blocks that count as allocated.
  void add(LiveMemory& block);
  void remove(const LiveMemory& block);

  // Null unless uses are being watched.
  [[nodiscard]] LiveMemory* block_at(uint64_t address) const;
  void add_use(LiveMemory& block, const Event& use);
  void add_unseen_use(uint64_t time);
  void note_oom(uint64_t serial) { oom_ = {.tick = tick_, .serial = serial}; }

  [[nodiscard]] uint64_t tick() const { return tick_; }
  void resume_ticks(uint64_t ticks) { tick_ = std::max(tick_, ticks); }
  [[nodiscard]] EndOfUse end_of(const LiveMemory& block) const;
  void write(std::span<const LiveMemory* const> live, uint64_t time, pb::Uses& out) const;

 private:
  [[nodiscard]] uint64_t needed_until(const LiveMemory& block) const;
  void index(LiveMemory& block);
  void assume_all_used(uint64_t time);
  void forget_need(const LiveMemory& block);

  const AddressRanges* exposed_;
  Watch watch_ = Watch::kOff;
  std::map<uint64_t, LiveMemory*> by_address_;
  uint64_t tick_ = 0;
  uint64_t serial_ = 0;  // of the last birth
  UseInstant unseen_;    // the latest at which any block may have been used
  UseInstant oom_;

  uint64_t unseen_uses_ = 0;
  uint64_t stretches_ = 0;
  uint64_t watched_time_ = 0;  // of the stretches that have ended
  uint64_t watched_since_ = 0;

  PeakIfFreed peak_if_freed_;
  // The live bytes, by the last instant at which they are known to have been needed.
  std::map<uint64_t, uint64_t> needed_until_;
};

}  // namespace vramtap::ledger
