#include "proto/trace/columns.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

namespace vramtap::trace {
namespace {

constexpr int kMemoryShift = 5;
constexpr int kFlagsShift = 8;
constexpr int kPoolShift = 8;
// The low five bits of a kind come first. They are all taken, so its higher bits follow the flags.
constexpr int kHighKindShift = 16;
constexpr uint32_t kLowKinds = 1 << kMemoryShift;
static_assert(static_cast<int>(kLastMemory) < 1 << (kFlagsShift - kMemoryShift));

int64_t minus(uint64_t value, uint64_t before) { return static_cast<int64_t>(value - before); }
uint64_t plus(uint64_t before, int64_t change) { return before + static_cast<uint64_t>(change); }

// All fields of an event except its time.
using EventBody = std::array<uint64_t, sizeof(Event) / sizeof(uint64_t) - 1>;
static_assert(std::has_unique_object_representations_v<Event> && offsetof(Event, time) == 0);

EventBody body_of(const Event& event) {
  EventBody body;
  std::memcpy(body.data(), reinterpret_cast<const char*>(&event) + sizeof event.time, sizeof body);
  return body;
}

void add_row(const Event& event, const Event& before, pb::Events& columns) {
  const auto kind = static_cast<uint32_t>(event.kind);
  columns.add_tag(kind % kLowKinds | kind / kLowKinds << kHighKindShift |
                  static_cast<uint32_t>(event.memory) << kMemoryShift |
                  uint32_t{event.flags} << kFlagsShift);
  columns.add_owner(event.device | static_cast<uint32_t>(event.pool) << kPoolShift);
  columns.add_address(minus(event.address, before.address));
  columns.add_stream(minus(event.stream, before.stream));
  columns.add_thread(minus(event.thread, before.thread));
  columns.add_size(event.size);
  columns.add_extra(event.extra);
  columns.add_stack(static_cast<uint32_t>(event.stack));
  columns.add_shape(event.shape.number());
}

Event read_row(const pb::Events& columns, int row, const Event& before) {
  const uint32_t tag = columns.tag(row);
  return {.address = plus(before.address, columns.address(row)),
          .size = columns.size(row),
          .extra = columns.extra(row),
          .stream = plus(before.stream, columns.stream(row)),
          .thread = static_cast<uint32_t>(plus(before.thread, columns.thread(row))),
          .stack = StackId{columns.stack(row)},
          .kind = static_cast<Kind>(
              std::min<uint32_t>(tag % kLowKinds + (tag >> kHighKindShift) * kLowKinds, UINT8_MAX)),
          .memory = static_cast<Memory>(tag % (1 << kFlagsShift) >> kMemoryShift),
          .device = static_cast<DeviceOrdinal>(columns.owner(row)),
          .pool = static_cast<PoolId>(columns.owner(row) >> kPoolShift),
          .flags = static_cast<uint8_t>(tag >> kFlagsShift),
          .shape = ShapeId(columns.shape(row))};
}

}  // namespace

uint32_t Encoder::find_repeat(const Event& event) {
  constexpr int kTableBits = 18;
  const EventBody body = body_of(event);
  uint64_t hash = 0;
  for (const uint64_t word : body) {
    hash = (std::rotl(hash, 23) ^ word) * 0x9e3779b97f4a7c15;
  }
  last_seen_by_hash_.resize(size_t{1} << kTableBits);
  // The table maps the hash of two consecutive events to the position at which that pair was last
  // seen. The upper bits of an entry hold more of the hash, so most false matches are rejected
  // without reading the history.
  constexpr uint32_t kCounts = 2 * EventHistory::kLength;
  const uint64_t pair = (hash + 3 * std::exchange(last_hash_, hash)) * 0x9e3779b97f4a7c15;
  const uint32_t now =
      static_cast<uint32_t>((pair >> 14) / kCounts * kCounts + history_.count() % kCounts);
  const uint32_t then = std::exchange(last_seen_by_hash_[pair >> (64 - kTableBits)], now);
  const uint32_t since = now / kCounts == then / kCounts ? (now - then) % kCounts : 0;
  for (const uint32_t distance : {distance_, since}) {
    if (history_.reaches(distance) && body_of(history_.back(distance)) == body) {
      return distance_ = distance;
    }
  }
  return 0;
}

void Encoder::encode(std::span<const Event> events, pb::Events& columns) {
  columns.Clear();
  std::array<uint32_t, 3> triple{};
  auto& [rows, repeats, distance] = triple;
  const auto end_triple = [&] {
    columns.mutable_repeats()->Add(triple.begin(), triple.end());
    triple = {};
  };
  Event before;
  for (const Event& event : events) {
    const uint32_t found = find_repeat(event);
    if (triple[1] != 0 && found != distance) {
      end_triple();
    }
    if (found != 0) {
      ++repeats;
      distance = found;
    } else {
      ++rows;
      add_row(event, before, columns);
    }
    columns.add_time(minus(event.time, before.time));
    history_.add(event);
    before = event;
  }
  end_triple();
}

bool Decoder::decode(const pb::Events& columns, std::vector<Event>& events) {
  const int rows = columns.tag_size();
  const auto count = static_cast<size_t>(columns.time_size());
  const auto lengths = {columns.owner_size(),  columns.address_size(), columns.stream_size(),
                        columns.thread_size(), columns.size_size(),    columns.extra_size(),
                        columns.stack_size(),  columns.shape_size()};
  events.clear();
  if (!std::ranges::all_of(lengths, [&](int length) { return length == rows; }) ||
      count > kEventsInChunk || columns.repeats_size() % 3 != 0) {
    return false;
  }
  const std::array<uint32_t, 3> only_rows = {static_cast<uint32_t>(rows), 0, 0};
  std::span<const uint32_t> triples(columns.repeats().data(), columns.repeats_size());
  Event before;
  const auto add = [&](Event event) {
    event.time = plus(before.time, columns.time(static_cast<int>(events.size())));
    events.push_back(before = event);
    history_.add(event);
  };
  int row = 0;
  for (triples = triples.empty() ? only_rows : triples; !triples.empty();
       triples = triples.subspan(3)) {
    if (triples[0] > static_cast<uint32_t>(rows - row) ||
        uint64_t{triples[0]} + triples[1] > count - events.size()) {
      return false;
    }
    for (uint32_t left = triples[0]; left > 0; --left) {
      add(read_row(columns, row++, before));
      if (before.kind > kLastKind || before.memory > kLastMemory) {
        return false;
      }
    }
    if (triples[1] != 0 && !history_.reaches(triples[2])) {
      return false;
    }
    for (uint32_t left = triples[1]; left > 0; --left) {
      add(history_.back(triples[2]));
    }
  }
  return row == rows && events.size() == count;
}

}  // namespace vramtap::trace
