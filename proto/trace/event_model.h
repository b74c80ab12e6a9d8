// What a packer and an unpacker both know of the events so far, and so what both expect next.
//
// Each thread has a lane, which follows an earlier run of events: the previous step, or another
// thread's request. The next event of that run is the *pattern* for the lane's next event.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "proto/ring/event.h"

namespace vramtap::trace {

// The latest distinct values, the newest first.
template <size_t Length>
struct RecentValues {
  std::array<uint64_t, Length> values{};

  [[nodiscard]] size_t rank_of(uint64_t value) const {  // Length if it is not there
    return std::ranges::find(values, value) - values.begin();
  }
  void add(uint64_t value) {
    const auto end = values.begin() + std::min(rank_of(value), Length - 1);
    std::copy_backward(values.begin(), end, end + 1);
    values[0] = value;
  }
  void remove(uint64_t value) {
    if (const auto found = std::ranges::find(values, value); found != values.end()) {
      *std::copy(found + 1, values.end(), found) = 0;
    }
  }
};

constexpr size_t spread(uint64_t value, int bits) {
  return value * 0x9e3779b97f4a7c15 >> (64 - bits);
}

constexpr bool is_birth(Kind kind) {
  return kind == Kind::kBlockAllocate || kind == Kind::kAllocate;
}

class EventModel {
 public:
  static constexpr size_t kLanes = 64;
  static constexpr uint64_t kBirthsKept = 4096;
  static constexpr uint64_t kEventsKept = uint64_t{1} << 18;

  // A block, as the `age`th latest birth of some lane. Age 0 is none.
  struct Reference {
    uint16_t age = 0;
    uint16_t lane = 0;  // plus one; 0 is the event's own

    bool operator==(const Reference&) const = default;
  };
  struct PastEvent {
    Event event;
    Reference block;
    uint32_t next = 0;       // how many events later its lane had another; 0 if it has not
    uint32_t usual_gap = 0;  // of it and its patterns after the event before, in 1/16 microseconds
  };
  struct Birth {
    uint64_t address = 0;
    uint64_t size = 0;
  };
  struct Request {
    uint64_t bytes;  // or, for other events than a block's birth, all of `extra`
    uint32_t shape;

    bool operator==(const Request&) const = default;
  };
  struct Lane {
    uint32_t thread = 0;
    uint64_t last = 0;      // events are numbered from 1
    uint64_t followed = 0;  // the pattern of `last`
    uint64_t birth_count = 0;
    std::vector<Birth> births;
    // What it asked for the last time that its pattern had asked for the first of the pair. So a
    // new sequence length is stored once for each shape.
    std::array<std::array<Request, 2>, 256> substitutes{};
  };

  EventModel() { lanes_.push_back(Lane{}); }

  static Request request_of(const Event& event) {
    return {event.requested(), event.shape.number()};
  }

  [[nodiscard]] uint64_t count() const { return count_; }
  [[nodiscard]] bool has(uint64_t number) const {
    return count_ - number < std::min(count_, kEventsKept);
  }
  // An empty event, unless has(number).
  [[nodiscard]] const PastEvent& at(uint64_t number) const {
    static constexpr PastEvent kNone{};
    return has(number) ? past_[(number - 1) % kEventsKept] : kNone;
  }

  [[nodiscard]] const std::vector<Lane>& lanes() const { return lanes_; }
  [[nodiscard]] size_t lane_index() const { return lane_; }
  [[nodiscard]] const Lane& lane() const { return lanes_[lane_]; }
  void switch_to(size_t lane) { lane_ = lane; }
  // Past kLanes threads, a new one takes over the oldest lane.
  void switch_to_new(uint32_t thread) {
    lane_ = lanes_made_++ % kLanes;
    lanes_.resize(std::max(lanes_.size(), lane_ + 1));
    lanes_[lane_].thread = thread;
  }

  [[nodiscard]] uint64_t expected_pattern() const {
    const uint32_t next = at(lane().followed).next;
    return next != 0 ? lane().followed + next : 0;
  }

  [[nodiscard]] uint64_t expected_time(const PastEvent& pattern) const {
    return at(count_).event.time + (pattern.usual_gap + 8) / 16;
  }

  // Null if there is no such birth.
  [[nodiscard]] const Birth* birth(Reference block) const {
    const size_t index = block.lane != 0 ? block.lane - 1 : lane_;
    return index < lanes_.size() && block.age != 0 && block.age <= lanes_[index].births.size()
               ? &lanes_[index].births[(lanes_[index].birth_count - block.age) % kBirthsKept]
               : nullptr;
  }

  [[nodiscard]] Request expected_request(const Event& pattern) const {
    const Request asked = request_of(pattern);
    const auto& [before, instead] = lane().substitutes[place_of(asked)];
    return is_birth(pattern.kind) && before == asked ? instead : asked;
  }
  [[nodiscard]] uint64_t bytes_of_shape(uint32_t shape) const {
    return bytes_of_shapes_[shape % bytes_of_shapes_.size()];
  }

  // `event` needs its kind and its request.
  [[nodiscard]] uint64_t expected_size(const Event& event, const Event& pattern,
                                       Reference block) const {
    constexpr uint64_t kRounding = 512;  // PyTorch's
    if (const Birth* born = event.kind == Kind::kBlockFree ? birth(block) : nullptr) {
      return born->size;
    }
    return event.kind == Kind::kBlockAllocate && event.requested() != pattern.requested()
               ? (event.requested() + kRounding - 1) / kRounding * kRounding
               : pattern.size;
  }

  // Where a pool is likely to put a block: where one of its size was freed, or else where any was,
  // or right after another.
  using FreedOfSize = RecentValues<12>;
  using FreePlaces = RecentValues<48>;
  [[nodiscard]] const FreedOfSize& freed_of_size(uint64_t size) const {
    return freed_by_size_[spread(size, kSizeBits)];
  }
  [[nodiscard]] const FreePlaces& free_places() const { return free_places_; }

  void add(const Event& event, uint64_t pattern, Reference block) {
    Lane& own = lanes_[lane_];
    // A pause of the job must not spoil the average.
    const uint32_t usual = at(pattern).usual_gap;
    const auto gap = static_cast<uint32_t>(std::min<uint64_t>(
        16 * (event.time - at(count_).event.time), std::min(2 * usual + 256, 1U << 24)));
    if (is_birth(event.kind)) {
      add_birth(event, at(pattern).event, own);
    } else if (event.kind == Kind::kBlockFree && count_ < tracks_places_until_) {
      freed_by_size_[spread(event.size, kSizeBits)].add(event.address);
      free_places_.add(event.address);
    }
    if (has(own.last)) {
      past_[(own.last - 1) % kEventsKept].next = static_cast<uint32_t>(count_ + 1 - own.last);
    }
    if (count_ < kEventsKept) {
      past_.emplace_back();
    }
    past_[count_ % kEventsKept] = {event, block, 0, pattern != 0 ? (3 * usual + gap) / 4 : gap};
    own.last = ++count_;
    own.followed = pattern;
  }

 private:
  static constexpr int kSizeBits = 10;

  static size_t place_of(Request request) { return spread(request.bytes + request.shape, 8); }

  void add_birth(const Event& event, const Event& pattern, Lane& own) {
    const Request of_pattern = request_of(pattern);
    if (own.birth_count < kBirthsKept) {
      own.births.emplace_back();
    }
    own.births[own.birth_count++ % kBirthsKept] = {event.address, event.size};
    own.substitutes[place_of(of_pattern)] = {of_pattern, request_of(event)};
    bytes_of_shapes_[event.shape.number() % bytes_of_shapes_.size()] = event.requested();
    // A steady job reuses its addresses, and then the lists are not worth their time.
    tracks_places_until_ = event.address != pattern.address ? count_ + 256 : tracks_places_until_;
    if (count_ < tracks_places_until_) {
      freed_by_size_[spread(event.size, kSizeBits)].remove(event.address);
      free_places_.remove(event.address);
      free_places_.add(event.address + event.size);
    }
  }

  std::vector<PastEvent> past_;  // a circular buffer
  uint64_t count_ = 0;
  std::vector<Lane> lanes_;
  size_t lanes_made_ = 1;
  size_t lane_ = 0;
  std::vector<uint64_t> bytes_of_shapes_ = std::vector<uint64_t>(size_t{1} << 15);
  std::vector<FreedOfSize> freed_by_size_ = std::vector<FreedOfSize>(size_t{1} << kSizeBits);
  FreePlaces free_places_;
  uint64_t tracks_places_until_ = 0;
};

}  // namespace vramtap::trace
