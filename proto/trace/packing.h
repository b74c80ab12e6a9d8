// Stores each event as its differences from what event_model.h expects. An event that is just as
// expected is a code of 0 and its time.
//
//   bit  if set, these follow                                                       in the column
//   0    its lane: 1 + an index, or 0 and (in `numbers`) a new thread               lanes
//   1    its pattern: how many events back, or 0 and then its kind, memory, device,
//        pool and flags as one number, its stack and its stream                     numbers
//   2-3  its request: 1 the pattern's own; 2 a shape; 3 a shape and bytes           numbers
//   4    its module, less the pattern's                                             numbers
//   5-6  its address. For a birth: 1 or 2, a rank in freed_of_size() or in
//        free_places(). For others: 1 the pattern's address; 2 an age and a lane.   ranks
//        For both: 3, the address less the pattern's, or the last event's           numbers
//   7    its size, less the expected one                                            numbers
//
// Each event has its time, less the expected one, in `times`. Differences are zigzag varints.
#pragma once

#include <span>
#include <vector>

#include "proto/trace/event_model.h"
#include "trace.pb.h"

namespace vramtap::trace {

class Packer {
 public:
  void pack(std::span<const Event> events, pb::PackedEvents& out);

 private:
  uint8_t pack_lane(uint32_t thread, pb::PackedEvents& out);
  uint64_t find_pattern(const Event& event);
  [[nodiscard]] EventModel::Reference find_block(uint64_t address) const;
  uint8_t pack_request(const Event& event, const Event& pattern, pb::PackedEvents& out) const;
  uint8_t pack_address(const Event& event, const EventModel::PastEvent& pattern,
                       EventModel::Reference& block, pb::PackedEvents& out) const;
  void pack(const Event& event, pb::PackedEvents& out);

  EventModel model_;
  // Guesses, by a hash: the low half of the number of the latest event that was like this one.
  std::vector<uint32_t> latest_ = std::vector<uint32_t>(size_t{1} << 17);
  // Likewise by address: a birth's number in its lane, times kLanes, plus the lane.
  std::vector<uint32_t> births_ = std::vector<uint32_t>(size_t{1} << 16);
  std::array<uint32_t, EventModel::kLanes> modules_{};  // of each lane's last block
};

// It must be given the chunks that one Packer made, in order, from the first.
class Unpacker {
 public:
  // Appends to `events`. False if the columns do not agree, or hold a value that no event can have.
  bool unpack(const pb::PackedEvents& packed, std::vector<Event>& events);

 private:
  struct Columns;
  bool unpack_lane(Columns& in);
  void unpack_request(uint8_t code, const Event& pattern, Columns& in, Event& event) const;
  bool unpack_address(uint8_t code, const EventModel::PastEvent& pattern, Columns& in,
                      EventModel::Reference& block, Event& event) const;
  bool unpack(uint8_t code, Columns& in, Event& event);

  EventModel model_;
};

}  // namespace vramtap::trace
