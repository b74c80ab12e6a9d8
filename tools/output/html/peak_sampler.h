// Thins a sequence of instants without hiding a peak.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace vramtap::tools {

struct TimelineInstant {
  uint64_t number = 0;  // from 1; only the events that changed something are counted
  uint64_t time = 0;
  uint64_t allocated = 0;
  bool is_pinned = false;
};

// Cuts the sequence into stretches of at most `changes` instants and `time` microseconds. From each
// it keeps the highest and the lowest instant, and also the last if a long pause follows it.
class PeakSampler {
 public:
  PeakSampler(uint64_t changes, uint64_t time) : changes_(changes), time_(time) {}

  void add(const TimelineInstant& next) {
    if (first_.number == 0 || next.number - first_.number >= changes_ ||
        next.time - first_.time >= time_) {
      end_stretch(next.time - last_.time >= time_ / 2);
      first_ = high_ = low_ = next;
    }
    high_ = next.allocated > high_.allocated ? next : high_;
    low_ = next.allocated < low_.allocated ? next : low_;
    last_ = next;
    if (next.is_pinned) {
      picked_.push_back(next.number);
    }
  }

  // The numbers of those that are kept, in order.
  std::vector<uint64_t> finish() {
    end_stretch(true);
    std::ranges::sort(picked_);
    picked_.erase(std::unique(picked_.begin(), picked_.end()), picked_.end());
    return std::move(picked_);
  }

 private:
  void end_stretch(bool keeps_last) {
    if (first_.number != 0) {
      picked_.insert(picked_.end(),
                     {high_.number, low_.number, keeps_last ? last_.number : low_.number});
    }
  }

  uint64_t changes_;
  uint64_t time_;
  TimelineInstant first_;
  TimelineInstant high_;
  TimelineInstant low_;
  TimelineInstant last_;
  std::vector<uint64_t> picked_;
};

}  // namespace vramtap::tools
