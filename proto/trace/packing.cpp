#include "proto/trace/packing.h"

#include <google/protobuf/io/coded_stream.h>

#include <bit>
#include <string>
#include <utility>

#include "proto/trace/format.h"

namespace vramtap::trace {
namespace {

using Reference = EventModel::Reference;
using Request = EventModel::Request;

constexpr uint8_t kOtherLane = 1;
constexpr uint8_t kOtherPattern = 2;
constexpr uint8_t kRequestOfPattern = 1 << 2;
constexpr uint8_t kKnownShape = 2 << 2;
constexpr uint8_t kNewRequest = 3 << 2;
constexpr uint8_t kOtherModule = 1 << 4;
constexpr uint8_t kFreedOfSize = 1 << 5;
constexpr uint8_t kAddressOfPattern = 1 << 5;
constexpr uint8_t kFreePlace = 2 << 5;
constexpr uint8_t kOtherBlock = 2 << 5;
constexpr uint8_t kNewAddress = 3 << 5;
constexpr uint8_t kOtherSize = 1 << 7;

void put(std::string* column, uint64_t value) {
  for (; value >= 0x80; value >>= 7) {
    column->push_back(static_cast<char>(value | 0x80));
  }
  column->push_back(static_cast<char>(value));
}

void put_difference(std::string* column, uint64_t value, uint64_t expected) {
  const uint64_t change = value - expected;
  put(column, change << 1 ^ (0 - (change >> 63)));
}

uint64_t tag_of(const Event& event) {
  return static_cast<uint64_t>(event.kind) | static_cast<uint64_t>(event.memory) << 8 |
         uint64_t{event.device} << 16 | static_cast<uint64_t>(event.pool) << 24 |
         uint64_t{event.flags} << 32;
}

void set_tag(uint64_t tag, Event& event) {
  event.kind = static_cast<Kind>(tag);
  event.memory = static_cast<Memory>(tag >> 8);
  event.device = static_cast<DeviceOrdinal>(tag >> 16);
  event.pool = static_cast<PoolId>(tag >> 24);
  event.flags = static_cast<uint8_t>(tag >> 32);
}

bool can_follow(const Event& event, const Event& pattern) {
  return event.stack == pattern.stack && tag_of(event) == tag_of(pattern) &&
         event.stream == pattern.stream;
}

uint64_t hash_of_form(const Event& event) {
  return (tag_of(event) << 24 ^ static_cast<uint64_t>(event.stack)) * 0xa0761d6478bd642f +
         event.stream;
}

// Blocks are aligned, so the low bits of a difference go to the top.
constexpr int kAlignmentBits = 8;

uint64_t nearby_address(const EventModel& model, const Event& pattern) {
  return std::rotr(pattern.address != 0 ? pattern.address : model.at(model.count()).event.address,
                   kAlignmentBits);
}

}  // namespace

uint8_t Packer::pack_lane(uint32_t thread, pb::PackedEvents& out) {
  if (thread == model_.lane().thread) {
    return 0;
  }
  const auto& lanes = model_.lanes();
  if (const auto own = std::ranges::find(lanes, thread, &EventModel::Lane::thread);
      own != lanes.end()) {
    put(out.mutable_lanes(), 1 + own - lanes.begin());
    model_.switch_to(own - lanes.begin());
  } else {
    put(out.mutable_lanes(), 0);
    put(out.mutable_numbers(), thread);
    model_.switch_to_new(thread);
  }
  return kOtherLane;
}

// The one expected; or else the latest like it that came after a like event, best in the same
// module.
uint64_t Packer::find_pattern(const Event& event) {
  uint32_t& module = modules_[model_.lane_index()];
  module = event.nn_module() != 0 ? event.nn_module() : module;
  const uint64_t form = hash_of_form(event);
  const uint64_t pair = form + 3 * hash_of_form(model_.at(model_.lane().last).event);
  uint64_t pattern = model_.expected_pattern();
  bool is_found = pattern != 0 && can_follow(event, model_.at(pattern).event);
  for (const uint64_t hash : {pair + 1 + module, pair, form}) {
    const uint32_t low =
        std::exchange(latest_[spread(hash, 17)], static_cast<uint32_t>(model_.count() + 1));
    if (!is_found) {
      pattern = model_.count() - static_cast<uint32_t>(model_.count() - low);
      is_found = model_.has(pattern) && can_follow(event, model_.at(pattern).event);
    }
  }
  return is_found ? pattern : 0;
}

Reference Packer::find_block(uint64_t address) const {
  const uint32_t entry = births_[spread(address, 16)];
  const size_t lane = entry % EventModel::kLanes;
  const Reference block{
      static_cast<uint16_t>(model_.lanes()[lane].birth_count - entry / EventModel::kLanes),
      static_cast<uint16_t>(lane != model_.lane_index() ? lane + 1 : 0)};
  const EventModel::Birth* birth = model_.birth(block);
  return birth != nullptr && birth->address == address ? block : Reference{};
}

uint8_t Packer::pack_request(const Event& event, const Event& pattern,
                             pb::PackedEvents& out) const {
  const Request request = EventModel::request_of(event);
  uint8_t code = 0;
  if (request == model_.expected_request(pattern)) {
    code = 0;
  } else if (request == EventModel::request_of(pattern)) {
    code = kRequestOfPattern;
  } else {
    code = request.bytes == model_.bytes_of_shape(request.shape) ? kKnownShape : kNewRequest;
    put(out.mutable_numbers(), request.shape);
  }
  if (code == kNewRequest) {
    put(out.mutable_numbers(), request.bytes);
  }
  if (event.nn_module() != pattern.nn_module()) {
    code |= kOtherModule;
    put_difference(out.mutable_numbers(), event.nn_module(), pattern.nn_module());
  }
  return code;
}

uint8_t Packer::pack_address(const Event& event, const EventModel::PastEvent& pattern,
                             Reference& block, pb::PackedEvents& out) const {
  const bool is_same = event.address == pattern.event.address;
  const auto pack_rank = [&](const auto& recent) {
    const size_t rank = recent.rank_of(event.address);
    if (rank < recent.values.size()) {
      put(out.mutable_ranks(), rank);
    }
    return rank < recent.values.size();
  };
  if (const EventModel::Birth* expected = model_.birth(pattern.block);
      expected != nullptr ? expected->address == event.address : is_same) {
    block = expected != nullptr ? pattern.block : Reference{};
    return 0;
  }
  if (is_birth(event.kind)) {
    if (pack_rank(model_.freed_of_size(event.size))) {
      return kFreedOfSize;
    }
    if (pack_rank(model_.free_places())) {
      return kFreePlace;
    }
  } else if (is_same) {
    return kAddressOfPattern;
  } else if (block = find_block(event.address); block.age != 0) {
    put(out.mutable_ranks(), block.age);
    put(out.mutable_ranks(), block.lane);
    return kOtherBlock;
  }
  put_difference(out.mutable_numbers(), std::rotr(event.address, kAlignmentBits),
                 nearby_address(model_, pattern.event));
  return kNewAddress;
}

void Packer::pack(const Event& event, pb::PackedEvents& out) {
  uint8_t code = pack_lane(event.thread, out);
  const uint64_t number = find_pattern(event);
  if (number == 0 || number != model_.expected_pattern()) {
    code |= kOtherPattern;
    put(out.mutable_numbers(), number != 0 ? model_.count() + 1 - number : 0);
  }
  if (number == 0) {
    put(out.mutable_numbers(), tag_of(event));
    put(out.mutable_numbers(), static_cast<uint32_t>(event.stack));
    put(out.mutable_numbers(), event.stream);
  }
  const EventModel::PastEvent& pattern = model_.at(number);
  put_difference(out.mutable_times(), event.time, model_.expected_time(pattern));
  code |= pack_request(event, pattern.event, out);
  Reference block;
  const auto pack_size = [&] {
    if (const uint64_t size = model_.expected_size(event, pattern.event, block);
        event.size != size) {
      code |= kOtherSize;
      put_difference(out.mutable_numbers(), event.size, size);
    }
  };
  // A birth's size tells where it may lie, and a free's address tells its size.
  if (is_birth(event.kind)) {
    pack_size();
    code |= pack_address(event, pattern, block, out);
    births_[spread(event.address, 16)] =
        static_cast<uint32_t>(model_.lane().birth_count * EventModel::kLanes + model_.lane_index());
  } else {
    code |= pack_address(event, pattern, block, out);
    pack_size();
  }
  out.mutable_codes()->push_back(static_cast<char>(code));
  model_.add(event, number, block);
}

void Packer::pack(std::span<const Event> events, pb::PackedEvents& out) {
  out.Clear();
  for (const Event& event : events) {
    pack(event, out);
  }
}

struct Unpacker::Columns {
  class Column {
   public:
    explicit Column(const std::string& bytes)
        : in_(reinterpret_cast<const uint8_t*>(bytes.data()), static_cast<int>(bytes.size())) {}

    uint64_t take() {
      uint64_t value = 0;
      ran_out_ |= !in_.ReadVarint64(&value);
      return ran_out_ ? 0 : value;
    }
    uint64_t take_difference(uint64_t expected) {
      const uint64_t zigzag = take();
      return expected + (zigzag >> 1 ^ (0 - (zigzag & 1)));
    }
    [[nodiscard]] bool is_used_up() const { return in_.BytesUntilLimit() == 0 && !ran_out_; }

   private:
    google::protobuf::io::CodedInputStream in_;
    bool ran_out_ = false;
  };

  Column times;
  Column lanes;
  Column ranks;
  Column numbers;
};

bool Unpacker::unpack_lane(Columns& in) {
  const uint64_t lane = in.lanes.take();
  if (lane > model_.lanes().size()) {
    return false;
  }
  lane != 0 ? model_.switch_to(lane - 1)
            : model_.switch_to_new(static_cast<uint32_t>(in.numbers.take()));
  return true;
}

void Unpacker::unpack_request(uint8_t code, const Event& pattern, Columns& in, Event& event) const {
  const uint8_t how = code & kNewRequest;
  Request request = how == 0 ? model_.expected_request(pattern) : EventModel::request_of(pattern);
  if (how >= kKnownShape) {
    request.shape = static_cast<uint32_t>(in.numbers.take());
    request.bytes = how == kNewRequest ? in.numbers.take() : model_.bytes_of_shape(request.shape);
  }
  const uint64_t module = (code & kOtherModule) != 0
                              ? in.numbers.take_difference(pattern.nn_module())
                              : pattern.nn_module();
  event.shape = ShapeId(request.shape);
  event.extra = request.bytes | module << kRequestedBits;
}

bool Unpacker::unpack_address(uint8_t code, const EventModel::PastEvent& pattern, Columns& in,
                              Reference& block, Event& event) const {
  const auto unpack_rank = [&](const auto& recent) {
    const uint64_t rank = in.ranks.take();
    event.address = recent.values[rank % recent.values.size()];
    return rank < recent.values.size();
  };
  const uint8_t how = code & kNewAddress;
  if (how == kNewAddress) {
    event.address = std::rotl(in.numbers.take_difference(nearby_address(model_, pattern.event)),
                              kAlignmentBits);
    return true;
  }
  if (how != 0 && is_birth(event.kind)) {
    return how == kFreedOfSize ? unpack_rank(model_.freed_of_size(event.size))
                               : unpack_rank(model_.free_places());
  }
  if (how == kOtherBlock) {
    block.age = static_cast<uint16_t>(in.ranks.take());
    block.lane = static_cast<uint16_t>(in.ranks.take());
  } else if (how == 0 && model_.birth(pattern.block) != nullptr) {
    block = pattern.block;
  }
  const EventModel::Birth* birth = model_.birth(block);
  event.address = birth != nullptr ? birth->address : pattern.event.address;
  return birth != nullptr || how != kOtherBlock;
}

bool Unpacker::unpack(uint8_t code, Columns& in, Event& event) {
  if ((code & kOtherLane) != 0 && !unpack_lane(in)) {
    return false;
  }
  uint64_t number = model_.expected_pattern();
  bool is_new = false;
  if ((code & kOtherPattern) != 0) {
    const uint64_t distance = in.numbers.take();
    is_new = distance == 0;
    number = is_new ? 0 : model_.count() + 1 - distance;
  }
  const EventModel::PastEvent& pattern = model_.at(number);
  event = pattern.event;
  event.time = in.times.take_difference(model_.expected_time(pattern));
  event.thread = model_.lane().thread;
  if (is_new) {
    set_tag(in.numbers.take(), event);
    event.stack = static_cast<StackId>(in.numbers.take());
    event.stream = in.numbers.take();
  }
  if (is_new ? event.kind > kLastKind || event.memory > kLastMemory : !model_.has(number)) {
    return false;
  }
  unpack_request(code, pattern.event, in, event);
  Reference block;
  if (!is_birth(event.kind) && !unpack_address(code, pattern, in, block, event)) {
    return false;
  }
  event.size = model_.expected_size(event, pattern.event, block);
  event.size = (code & kOtherSize) != 0 ? in.numbers.take_difference(event.size) : event.size;
  if (is_birth(event.kind) && !unpack_address(code, pattern, in, block, event)) {
    return false;
  }
  model_.add(event, number, block);
  return true;
}

bool Unpacker::unpack(const pb::PackedEvents& packed, std::vector<Event>& events) {
  using Column = Columns::Column;
  Columns in{Column(packed.times()), Column(packed.lanes()), Column(packed.ranks()),
             Column(packed.numbers())};
  return packed.codes().size() <= kEventsInChunk &&
         std::ranges::all_of(packed.codes(),
                             [&](char code) {
                               return unpack(static_cast<uint8_t>(code), in, events.emplace_back());
                             }) &&
         in.times.is_used_up() && in.lanes.is_used_up() && in.ranks.is_used_up() &&
         in.numbers.is_used_up();
}

}  // namespace vramtap::trace
