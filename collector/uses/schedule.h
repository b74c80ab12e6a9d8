// When the job reads the arguments of its launches. A job with few launches does so all the time.
#pragma once

#include <algorithm>

#include "proto/ring/event.h"

namespace vramtap::collector {

// Each launch that is watched spends one credit, and time earns them back.
class WatchSchedule {
 public:
  void count_launches(int64_t count) {
    credit_ -= count;
    launches_ += count;
  }

  // Call it often. `time` is in microseconds, and `peak` is that of allocated bytes so far.
  Watch next(uint64_t time, uint64_t peak) {
    const uint64_t earned = time / kEarningTime;
    credit_ = std::min(credit_ + static_cast<int64_t>(earned - earned_), kFirstCredit);
    earned_ = earned;
    if (watch_ == Watch::kOn) {
      watched_peak_ = peak;
    }
    // A higher peak is a new phase of the job, such as its first evaluation, and worth a debt.
    const bool has_new_peak = peak > watched_peak_ + watched_peak_ / 10 && credit_ > -kMostDebt;
    if (watch_ == Watch::kOn && credit_ <= 0 && launches_ >= kShortestStretch) {
      change_to(Watch::kEnding);
    } else if (watch_ != Watch::kOn && (credit_ >= kShortestStretch || has_new_peak)) {
      change_to(Watch::kOn);
    } else if (watch_ == Watch::kEnding && launches_ >= kEnding) {
      change_to(Watch::kOff);
    }
    return watch_;
  }

 private:
  // Five steps of a very large model.
  static constexpr int64_t kFirstCredit = 1'000'000;
  // Watching a launch costs about a thousandth of this.
  static constexpr uint64_t kEarningTime = 2000;
  static constexpr int64_t kMostDebt = 400'000;
  // Each of these should hold a whole step.
  static constexpr int64_t kShortestStretch = 200'000;
  static constexpr int64_t kEnding = 100'000;

  void change_to(Watch watch) {
    watch_ = watch;
    launches_ = 0;
  }

  Watch watch_ = Watch::kOn;
  int64_t credit_ = kFirstCredit;
  uint64_t earned_ = 0;
  int64_t launches_ = 0;  // since the last change
  uint64_t watched_peak_ = 0;
};

}  // namespace vramtap::collector
