// When the collector asks the job for a census: as memory grows, so that a leak is seen while its
// variables exist. The job takes those at OOMs, at exit and in an early step by itself.
#pragma once

#include <algorithm>
#include <optional>

#include "proto/ring/layout.h"
#include "trace.pb.h"

namespace vramtap::collector {

// Times are in microseconds.
class CensusSchedule {
 public:
  struct Usage {
    uint64_t time = 0;
    uint64_t allocated = 0;
    uint64_t allocations = 0;
  };

  // Call it often. Returns a ring::census_request, or 0.
  uint32_t next_request(const Usage& now, const pb::Censuses& so_far) {
    if (!start_ && now.allocated == 0) {
      return 0;
    }
    start_ = start_.value_or(now.time);
    const uint64_t age = now.time - std::min(now.time, *start_);
    follow_floor(now, age);
    const uint64_t rest = kRestInPauses * so_far.pause() / std::max<uint64_t>(so_far.count(), 1);
    if (!is_due(now, age) || now.time < last_.time + rest ||
        so_far.pause() > kFirstBudget + now.time / kBudgetOneIn) {
      return 0;
    }
    last_ = {now.time, std::max(last_.allocated, now.allocated), now.allocations};
    floor_has_risen_ = false;
    if (age < next_whole_) {
      return ring::census_request::kUsersObjects;
    }
    next_whole_ = 4 * age;
    return ring::census_request::kAllObjects;
  }

 private:
  static constexpr uint64_t kRestInPauses = 2;
  // With the job's own censuses, this keeps an hour's pauses under 0.1% of it.
  static constexpr uint64_t kFirstBudget = 1'000'000;
  static constexpr uint64_t kBudgetOneIn = 2500;

  // Intervals double by allocations and not by time, so that a slow load uses few of them. The
  // clock is for a short leak late in a long run.
  [[nodiscard]] bool is_due(const Usage& now, uint64_t age) const {
    constexpr uint64_t kFirstBytes = uint64_t{64} << 20;
    constexpr uint64_t kFirstAllocations = 16;
    constexpr uint64_t kShortestInterval = 5'000'000;
    return now.allocated >= 2 * last_.allocated + kFirstBytes ||
           (floor_has_risen_ && (now.allocations >= 2 * last_.allocations + kFirstAllocations ||
                                 now.time >= last_.time + std::max(kShortestInterval, age / 4)));
  }

  // The floor is the least that was allocated in a window of time.
  void follow_floor(const Usage& now, uint64_t age) {
    constexpr uint64_t kLeastRise = uint64_t{1} << 20;
    constexpr uint64_t kShortestWindow = 10'000;
    constexpr uint64_t kWindows = 16;
    floor_ = std::min(floor_, now.allocated);
    if (now.time >= window_end_) {
      lowest_floor_ = std::min(lowest_floor_, floor_);
      if (floor_ >= lowest_floor_ + kLeastRise) {
        floor_has_risen_ = true;
        lowest_floor_ = floor_;
      }
      floor_ = now.allocated;
      window_end_ = now.time + std::max(age / kWindows, kShortestWindow);
    }
  }

  std::optional<uint64_t> start_;  // of the first allocation
  Usage last_;                     // at the last request; `allocated` is the most at any
  uint64_t floor_ = 0;
  uint64_t lowest_floor_ = 0;  // since it last rose
  uint64_t window_end_ = 0;
  bool floor_has_risen_ = false;
  uint64_t next_whole_ = 10'000'000;  // the age from which a census takes all objects
};

}  // namespace vramtap::collector
