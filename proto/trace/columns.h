// Reads the events of format 1. There, a run of events that was seen before is stored as its
// distance from the earlier copy.
#pragma once

#include <span>
#include <vector>

#include "proto/ring/event.h"
#include "trace.pb.h"

namespace vramtap::trace {

// A circular buffer of the latest events of a file.
class EventHistory {
 public:
  static constexpr uint64_t kLength = uint64_t{1} << 18;

  void add(const Event& event) {
    if (count_ < kLength) {
      events_.push_back(event);
    } else {
      events_[count_ % kLength] = event;
    }
    ++count_;
  }
  [[nodiscard]] bool reaches(uint64_t distance) const {
    return distance != 0 && distance <= events_.size();
  }
  [[nodiscard]] const Event& back(uint64_t distance) const {
    return events_[(count_ - distance) % kLength];
  }

 private:
  std::vector<Event> events_;
  uint64_t count_ = 0;
};

// It must be given a file's chunks in order, from the first.
class ColumnDecoder {
 public:
  // False if the columns differ in length or hold a value that no event can have.
  bool decode(const pb::Events& columns, std::vector<Event>& events);

 private:
  EventHistory history_;
};

}  // namespace vramtap::trace
