// Converts events to columns and back. Training repeats the same events with new times, so a run of
// events that was seen before is stored as its distance from the earlier copy.
#pragma once

#include <span>
#include <vector>

#include "proto/ring/event.h"
#include "trace.pb.h"

namespace vramtap::trace {

inline constexpr size_t kEventsInChunk = size_t{1} << 16;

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
  [[nodiscard]] uint64_t count() const { return count_; }

 private:
  std::vector<Event> events_;
  uint64_t count_ = 0;
};

class Encoder {
 public:
  void encode(std::span<const Event> events, pb::Events& columns);

 private:
  // How many events ago the same event occurred, or 0 if it is not found.
  uint32_t find_repeat(const Event& event);

  EventHistory history_;
  // Where in the history each pair of events was last seen.
  std::vector<uint32_t> last_seen_by_hash_;
  uint64_t last_hash_ = 0;
  uint32_t distance_ = 0;
};

// It must be given a file's chunks in order, from the first.
class Decoder {
 public:
  // False if the columns differ in length or hold a value that no event can have.
  bool decode(const pb::Events& columns, std::vector<Event>& events);

 private:
  EventHistory history_;
};

}  // namespace vramtap::trace
