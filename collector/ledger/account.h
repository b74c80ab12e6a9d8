// The figures of one device, and the blocks that were alive at its peak and at its OOMs.
#pragma once

#include <array>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "collector/ledger/ages.h"
#include "collector/ledger/card_queries.h"
#include "collector/ledger/figure.h"
#include "collector/ledger/lazy_snapshot.h"
#include "collector/ledger/loops.h"
#include "collector/ledger/overhead_owners.h"
#include "collector/ledger/segments.h"
#include "collector/ledger/stack_retainers.h"
#include "proto/trace/keyframe.h"

namespace vramtap::ledger {

struct PoolTraits {
  PoolId parent = PoolId::kNone;
  Detail detail = Detail::kBlocks;
};

// For a reader that wants every change, and not only the figures.
class ChangeListener {
 public:
  virtual ~ChangeListener() = default;
  // Called when a block that counts as allocated is added (`is_added` is true) or removed.
  virtual void on_block(const LiveMemory& block, bool is_added) = 0;
  // The same for a segment, or a part of one. The event's device is not set.
  virtual void on_segment(const Event& segment, bool is_added) = 0;
};

// The state of the whole process at the event being applied.
struct ProcessState {
  std::array<PoolTraits, 256> pools{};
  uint32_t phase = 0;  // odd in backward
  StackId stack = StackId::kNone;
  bool keeps_history = true;  // ages and loops
  Watch watch = Watch::kOff;
  uint64_t watched_since = 0;
  AddressRanges exposed;  // what may be used with no launch that names it
};

// A device's current figures.
struct DeviceFigures {
  uint64_t allocated = 0;
  uint64_t reserved = 0;
  uint64_t spilled = 0;  // the part of `reserved` that is in host memory
  uint64_t in_use = 0;   // allocated, less the pools of which only reserved bytes are known
  std::optional<uint64_t> overhead;
  uint64_t allocated_peak = 0;
  uint64_t allocations = 0;
};

// One pool's part of those figures.
struct PoolFigures {
  uint64_t allocated = 0;
  uint64_t backing = 0;  // what it has obtained from the driver
};

class DeviceAccount {
 public:
  explicit DeviceAccount(const ProcessState& process) : process_(&process), uses_(process.exposed) {
    if (process.watch != Watch::kOff) {
      set_watch(Watch::kOn, {}, process.watched_since);
    }
  }

  void set_listener(ChangeListener& listener) { listener_ = &listener; }

  // Starts or stops counting a driver allocation or a block.
  void add(LiveMemory& memory, uint64_t time);
  void remove(const LiveMemory& memory, uint64_t time);
  // Takes the last remove() and add() back out of the counts of frees and allocations, because they
  // were about the same memory.
  void undo_counts(const LiveMemory& left, const LiveMemory& entered);

  // Like remove() and add(), for a block that stays alive while its memory is unmapped.
  void suspend(const LiveMemory& block, uint64_t time);
  void resume(LiveMemory& block, uint64_t time);
  void change_unmapped(const Event& block, int64_t sign, uint64_t time);
  void count_free() { ++frees_; }

  void gain_segment(const Event& segment);
  void lose_segments(const Event& range);
  // The range has gone back to the driver, so the implied segments, or guests' segments, in it are
  // gone.
  void lose_implied_segments(uint64_t address, uint64_t size, uint64_t time);
  void lose_guest_segments(uint64_t address, uint64_t size, uint64_t time);
  // The range was unmapped, or mapped again, without its pool knowing. Each returns the segments,
  // or parts of segments, that were affected.
  std::vector<Event> unmap_segments(uint64_t address, uint64_t size, uint64_t time);
  std::vector<Event> remap_segments(uint64_t address, uint64_t size, uint64_t time);
  [[nodiscard]] bool has_segment_at(PoolId pool, uint64_t address) const;
  void note_nesting(PoolId pool, PoolId outer) { pools_[pool].inside = outer; }
  void set_pool_reserved(const Event& event);
  // A pending block is freed but not reusable yet. `taken` is the event that allocated it; `sign`
  // is 1 when it becomes pending and -1 when it becomes reusable.
  void change_pending(const Event& taken, int64_t sign, uint64_t time);

  void take_sample(uint64_t footprint, uint64_t time);
  void note_query(const Event& query) { card_queries_.add(query, allocated_.current); }
  void request_snapshot(uint64_t time) { move_to_now(requested_snapshot_.emplace(), time); }
  void count_captured_graph() { ++graphs_captured_; }
  // `live` is as for write().
  void end_census(std::span<const LiveMemory* const> live, const Event& census);
  void count_contexts(int change);
  void begin_backward() { loops_.begin_backward(); }
  void end_backward(uint64_t time) { loops_.end_backward(time, overhead_); }

  void set_watch(Watch watch, std::span<LiveMemory* const> live, uint64_t time);
  // Does nothing unless the address is in a block of this device.
  void add_use(const Event& use);
  void add_unseen_use(uint64_t time) { uses_.add_unseen_use(time); }
  // An OOM on any device cuts short the work on this one.
  void note_oom_in_process() { uses_.note_oom(last_serial_); }
  [[nodiscard]] const UseTracker& uses() const { return uses_; }
  void resume_ticks(uint64_t ticks) { uses_.resume_ticks(ticks); }
  void note_overhead_call(const Event& call) { overhead_owners_.add_call(call); }

  // Adds the counts so far to `failure`; for an OOM, also remembers what is alive.
  void note_failure(pb::Failure& failure, uint32_t thread);
  void forget_oom(uint64_t failure_number);

  // The highest allocated bytes since the last reset_recent_peak().
  [[nodiscard]] uint64_t recent_peak() const { return recent_peak_; }
  void reset_recent_peak() { recent_peak_ = allocated_.current; }

  [[nodiscard]] DeviceFigures figures() const;
  [[nodiscard]] PoolFigures pool_figures(PoolId pool) const;

  // Adds the events that would make its segments, reserved bytes and overhead again.
  void add_state(DeviceOrdinal device, std::vector<trace::StateEvent>& state) const;

  // `live` is all the memory of this device that has been added and not removed.
  void write(std::span<const LiveMemory* const> live, uint64_t time, pb::DeviceSummary& out) const;

 private:
  struct PoolAccount {
    Figure allocated;
    Figure reserved;
    Figure pending;
    bool reports_pending = false;  // true for every pool that reports its own segments
    Segments segments;
    Segments unmapped_segments;
    std::optional<PoolId> inside;
    UntouchedRange untouched;
    std::map<uint64_t, uint64_t> reserved_by_cuda_pool;  // for a pool that has no segments
  };

  [[nodiscard]] const PoolTraits& traits(PoolId pool) const {
    return process_->pools[static_cast<size_t>(pool)];
  }
  [[nodiscard]] DeviceCounters counters(uint64_t time) const {
    return {time, allocations_, bytes_taken_, process_->phase, allocated_.current};
  }
  void count(const LiveMemory& memory, int64_t sign, uint64_t time);
  void change_allocated(PoolId pool, int64_t bytes, uint64_t time);
  void change_reserved(int64_t bytes, uint64_t time);
  void remove_cuda_pool_block(uint64_t handle, uint64_t time);
  std::vector<LiveMemory> remove_segments(PoolAccount& pool, uint64_t address, uint64_t size,
                                          uint64_t time, Segments::Filter filter = {});
  void note_freed(const LiveMemory& block, uint64_t time);
  void move_to_now(LazySnapshot& snapshot, uint64_t time) const;
  void follow_watched_peak(uint64_t time);
  // Visits each snapshot that has blocks.
  template <class Visit>
  void for_each_snapshot(Visit visit);
  void write_pools(google::protobuf::RepeatedPtrField<pb::PoolSummary>& out) const;

  const ProcessState* process_;
  ChangeListener* listener_ = nullptr;
  Figure allocated_;
  Figure reserved_;
  Figure footprint_;
  Figure pinned_;
  Figure managed_;
  Figure imported_;
  Figure spilled_;
  Figure unmapped_;
  std::map<PoolId, uint64_t> backing_;
  uint64_t recent_peak_ = 0;
  uint64_t allocated_in_opaque_pools_ = 0;
  uint64_t first_overhead_ = 0;
  std::optional<uint64_t> overhead_;
  int contexts_ = 0;
  uint64_t allocations_ = 0;
  uint64_t frees_ = 0;
  uint64_t graphs_captured_ = 0;
  std::map<PoolId, PoolAccount> pools_;
  struct CudaPoolUse {
    uint64_t blocks = 0;
    std::vector<Event> deferred_until_empty;
  };
  std::map<uint64_t, CudaPoolUse> cuda_pools_in_use_;  // CUDA's pools that have blocks, by handle
  Timeline timeline_;

  uint64_t bytes_taken_ = 0;
  std::optional<uint32_t> oom_thread_;  // of the latest OOM
  DeviceCounters after_oom_;            // counts only that thread's allocations
  StackId context_stack_ = StackId::kNone;
  LiveMemory largest_pinned_;
  LiveMemory most_pending_;
  Ages ages_;
  Loops loops_;
  CardQueries card_queries_;
  StackRetainers stack_retainers_;
  UseTracker uses_;
  OverheadOwners overhead_owners_;

  uint64_t last_serial_ = 0;
  LazySnapshot peak_;
  LazySnapshot reserved_peak_;
  LazySnapshot watched_peak_;
  uint64_t highest_watched_ = 0;
  uint64_t lowest_since_watched_peak_ = 0;
  std::optional<LazySnapshot> requested_snapshot_;
  struct OomSnapshot {
    LazySnapshot snapshot;
    pb::Snapshot figures;
  };
  std::deque<OomSnapshot> ooms_;  // the first and the latest few
};

}  // namespace vramtap::ledger
