// Turns events into figures. The collector keeps one as events arrive; a reader rebuilds the same
// one from a trace that has no closing summary.
#pragma once

#include "collector/ledger/blocks.h"
#include "collector/ledger/driver_memory.h"
#include "collector/ledger/failures.h"
#include "collector/ledger/marks.h"
#include "collector/ledger/regions.h"
#include "proto/ring/layout.h"
#include "proto/trace/keyframe.h"

namespace vramtap::ledger {

class Ledger {
 public:
  void define(const pb::Pool& pool);

  // Whether the summary has ages and loops. They are the slowest part of the ledger.
  void keep_history(bool keeps) { accounts_.process.keeps_history = keeps; }
  // Whether blocks have their uses, which are most of the events of a watched stretch.
  void keep_uses(bool keeps) { keeps_uses_ = keeps; }

  // Returns the device that the event was about: a free does not know its own.
  DeviceOrdinal apply(Event event);

  // Makes later summaries include, as `at_mark`, the blocks that are alive now.
  void request_snapshot(DeviceOrdinal device);

  // Answers a kQuestion. If that names no device, the reply is for the device whose allocated bytes
  // rose most.
  [[nodiscard]] ring::Reply reply_to(const Event& question) const;

  void set_listener(DeviceOrdinal device, ChangeListener& listener) {
    accounts_.of(device).set_listener(listener);
  }

  // The allocated block that has this address. Null unless uses are being watched.
  [[nodiscard]] const LiveMemory* watched_block_at(uint64_t address) const;
  [[nodiscard]] EndOfUse end_of_use(const LiveMemory& block) const;
  // The event that got this address from the driver, or null.
  [[nodiscard]] const Event* allocation_at(uint64_t address) const { return driver_.find(address); }
  [[nodiscard]] const AddressRanges& exposed() const { return accounts_.process.exposed; }
  [[nodiscard]] bool is_watching() const { return accounts_.process.watch != Watch::kOff; }

  [[nodiscard]] uint32_t phase() const { return accounts_.process.phase; }
  [[nodiscard]] std::vector<const LiveMemory*> live_memory(DeviceOrdinal device) const;
  [[nodiscard]] std::vector<const LiveMemory*> allocated_memory() const;  // on every device
  [[nodiscard]] DeviceFigures figures_of_all()
      const;  // only `in_use`, `allocated_peak` and `allocations`
  [[nodiscard]] const pb::Censuses& censuses() const { return censuses_; }
  [[nodiscard]] size_t live_blocks() const { return blocks_.size() + driver_.size(); }
  [[nodiscard]] DeviceFigures figures(DeviceOrdinal device) const;
  [[nodiscard]] PoolFigures pool_figures(DeviceOrdinal device, PoolId pool) const;

  // The figures as they stand at `time`, or at the last event if that is later.
  [[nodiscard]] pb::Summary summarize(uint64_t time = 0) const;

  // These two are in keyframes.cpp. The second frees what is not in the keyframe, and adds what is
  // new in it, all at the keyframe's time. Peaks, ages and the like know nothing of what lay
  // between.
  [[nodiscard]] trace::Keyframe keyframe() const;
  void restart_from(const trace::Keyframe& later);
  // Whether a keyframe is due, if the last one was written after that many events.
  [[nodiscard]] bool is_far_from_keyframe(uint64_t events) const;

  [[nodiscard]] uint64_t events() const { return events_; }
  [[nodiscard]] uint64_t failure_count() const { return failures_.count(); }
  [[nodiscard]] const std::optional<Event>& last_pool_settings() const { return pool_settings_; }
  // Blocks that have lost their memory are in no keyframe.
  [[nodiscard]] bool has_unmapped_blocks() const { return blocks_.has_unmapped(); }

 private:
  DeviceOrdinal apply_as_timed(Event event);
  DeviceOrdinal apply_guest(Event event);
  bool locate_guest(Event& guest);
  DeviceOrdinal apply_to_driver(const Event& event);
  void follow_backward(const Event& event);
  void follow_uses(const Event& event);
  void set_watch(const Event& event);
  void set_retainer(const Event& event);
  void end_census(const Event& event);

  Accounts accounts_;
  DriverMemory driver_{accounts_};
  Blocks blocks_{accounts_};
  Marks marks_;
  Regions regions_{accounts_};
  Failures failures_{accounts_};
  pb::Censuses censuses_;
  bool keeps_uses_ = true;
  uint32_t backward_passes_under_way_ = 0;
  uint64_t lost_events_ = 0;
  std::optional<Event> pool_settings_;

  uint64_t events_ = 0;
  uint64_t time_ = 0;
};

}  // namespace vramtap::ledger
