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
  // Call it often. Returns a ring::census_request, or 0.
  uint32_t next_request(uint64_t time, uint64_t allocated, const pb::Censuses& so_far) {
    if (!start_ && allocated == 0) {
      return 0;
    }
    start_ = start_.value_or(time);
    const uint64_t age = time - std::min(time, *start_);
    follow_floor(time, age, allocated);
    const bool is_due = floor_has_risen_ || allocated >= highest_ + highest_ / 4 + kLeastRise;
    if (!is_due || time < resting_until_ ||
        so_far.pause() > kFirstBudget + time / kBudgetOneIn) {
      return 0;
    }
    highest_ = std::max(highest_, allocated);
    floor_has_risen_ = false;
    resting_until_ = time + kShortestRest + 4 * so_far.pause() / std::max<uint64_t>(so_far.count(), 1);
    if (age < next_whole_) {
      return ring::census_request::kUsersObjects;
    }
    next_whole_ = 4 * age;
    return ring::census_request::kAllObjects;
  }

 private:
  static constexpr uint64_t kLeastRise = uint64_t{1} << 20;
  static constexpr uint64_t kShortestRest = 10'000;
  // With the job's own censuses, this keeps an hour's pauses under 0.1% of it.
  static constexpr uint64_t kFirstBudget = 1'000'000;
  static constexpr uint64_t kBudgetOneIn = 2500;

  // The floor is the least that was allocated in a window. Each is a quarter of the run so far.
  void follow_floor(uint64_t time, uint64_t age, uint64_t allocated) {
    constexpr uint64_t kShortestWindow = 50'000;
    constexpr uint64_t kLongestWindow = 600'000'000;
    floor_ = std::min(floor_, allocated);
    if (time >= window_end_) {
      floor_has_risen_ |= floor_ >= last_floor_ + kLeastRise;
      last_floor_ = floor_;
      floor_ = allocated;
      window_end_ = time + std::clamp(age / 4, kShortestWindow, kLongestWindow);
    }
  }

  std::optional<uint64_t> start_;  // of the first allocation
  uint64_t highest_ = 0;           // that was allocated at a request
  uint64_t floor_ = 0;
  uint64_t last_floor_ = 0;
  uint64_t window_end_ = 0;
  bool floor_has_risen_ = false;
  uint64_t resting_until_ = 0;
  uint64_t next_whole_ = 10'000'000;  // the age from which a census takes all objects
};

}  // namespace vramtap::collector
