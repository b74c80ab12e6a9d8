// All that one device was asked for, in a compact form that is quick to play many times.
//
// A job repeats itself, so the events are cut into ranges by their content, and each distinct range
// is stored once. A player that returns to an earlier state skips the repeats that follow.
#pragma once

#include <unordered_map>
#include <vector>

#include "tools/predict/allocator/pool_model.h"

namespace vramtap::tools {

// Each comment says what the event's `size` and `extra` hold.
enum class Action : uint8_t {
  // Calls to the modelled pool.
  kAllocate,        // size: the request; extra: the recorded address
  kRefusedRequest,  // size: the request
  kFatalRequest,    // size: a request that was refused, after which the job did no more work
  kFree,
  kDefer,  // a free that must wait for another stream
  kEmptyCache,
  kAbandonPool,     // size: 1 to release its segments at once; extra: the private pool
  kChangeSettings,  // extra: an index into the log's `changes`

  // What the recorded pool did, to check the model against.
  kSegmentGained,  // size: the segment's; extra: its address
  kSegmentLost,    // size: the segment's
  kPressure,       // the next request found too little room. size: that room, or 0 if unknown

  // Everything else on the device.
  kOutside,       // size: bytes reserved outside the pool; extra: those of them in use
  kOverhead,      // size: CUDA's new overhead, which it reaches at some time before…
  kOverheadSeen,  // …this event
  // kOutside already counts these. They let a what-if change their size.
  kDirectAllocate,  // size: as it is replayed; extra: as it was recorded
  kDirectFree,

  kRestart,  // events are left out. From here on, the pool's layout is not the recorded one
};

struct ReplayEvent {
  Action action;
  uint16_t cache = 0;  // an index into the log's `caches`
  uint32_t slot = 0;   // numbers the block while it lives
  uint32_t stack = 0;
  uint32_t shape = 0;
  uint64_t size = 0;
  uint64_t extra = 0;

  [[nodiscard]] bool allocates() const {
    return action == Action::kAllocate || action == Action::kDirectAllocate;
  }
  bool operator==(const ReplayEvent&) const = default;
};

struct ReplayLog {
  std::vector<ReplayEvent> events;
  struct RepeatedRange {
    size_t start;
    size_t length;
  };
  std::vector<RepeatedRange> ranges;
  std::vector<uint32_t> order;  // indexes into `ranges`, in the order of the run

  std::vector<CacheKey> caches;
  size_t slots = 0;
  uint64_t requests = 0;      // to the modelled pool
  std::string settings_text;  // with which the allocator started
  bool settings_are_known = true;
  AllocatorSettings settings;           // at the start
  std::vector<SettingsChange> changes;  // that the job made as it ran
  Addresses::Placement placement;
  bool is_whole = true;
  bool has_end = true;  // of the run, though maybe not its middle

  [[nodiscard]] std::span<const ReplayEvent> events_of(uint32_t range) const {
    return std::span(events).subspan(ranges[range].start, ranges[range].length);
  }
};

class ReplayLogWriter {
 public:
  explicit ReplayLogWriter(ReplayLog& log) : log_(log) {}

  void add(const ReplayEvent& event);
  void end_range();

 private:
  ReplayLog& log_;
  size_t start_ = 0;
  uint64_t hash_ = 0;
  uint64_t recent_ = 0;
  std::unordered_multimap<uint64_t, uint32_t> known_;
};

// The events that mean the same to every player. Others are ignored.
inline void apply_to_pool(const ReplayEvent& event, const ReplayLog& log, PoolModel& pool) {
  if (event.action == Action::kFree) {
    pool.free(event.slot);
  } else if (event.action == Action::kDefer) {
    pool.defer(event.slot);
  } else if (event.action == Action::kEmptyCache || event.action == Action::kRestart) {
    pool.empty_cache();
  } else if (event.action == Action::kAbandonPool) {
    pool.abandon(event.extra, event.size != 0);
  } else if (event.action == Action::kChangeSettings) {
    pool.change_settings(log.changes[event.extra]);
  }
}

// Calls player.perform(event) until that returns false. Players with equal player.fingerprint()
// must behave the same. Returns how many events were performed. It starts at that index of `order`,
// and calls on_range(index, events performed) before each range that it plays.
template <class Player, class OnRange>
uint64_t play(const ReplayLog& log, Player& player, size_t start, OnRange on_range) {
  const std::vector<uint32_t>& order = log.order;
  std::unordered_map<uint64_t, size_t> visits;
  std::vector<bool> played(log.ranges.size());
  uint64_t work = 0;
  for (size_t at = start; at < order.size(); ++at) {
    if (played[order[at]]) {
      const auto [visit, is_new] = visits.try_emplace(mix(player.fingerprint(), order[at]), at);
      if (const size_t period = at - std::exchange(visit->second, at); !is_new) {
        size_t end = at;
        while (end + 1 < order.size() && order[end] == order[end - period]) {
          ++end;
        }
        at += (end - at) / period * period;
      }
    }
    played[order[at]] = true;
    on_range(at, work);
    for (const ReplayEvent& event : log.events_of(order[at])) {
      ++work;
      if (!player.perform(event)) {
        return work;
      }
    }
  }
  return work;
}

template <class Player>
uint64_t play(const ReplayLog& log, Player& player) {
  return play(log, player, 0, [](size_t /*index*/, uint64_t /*work*/) {});
}

}  // namespace vramtap::tools
