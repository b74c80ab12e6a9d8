#include "proto/trace/columns.h"

#include <algorithm>
#include <array>

#include "proto/trace/format.h"

namespace vramtap::trace {
namespace {

constexpr int kMemoryShift = 5;
constexpr int kFlagsShift = 8;
constexpr int kPoolShift = 8;
// The low five bits of a kind come first. They are all taken, so its higher bits follow the flags.
constexpr int kHighKindShift = 16;
constexpr uint32_t kLowKinds = 1 << kMemoryShift;
static_assert(static_cast<int>(kLastMemory) < 1 << (kFlagsShift - kMemoryShift));

uint64_t plus(uint64_t before, int64_t change) { return before + static_cast<uint64_t>(change); }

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

bool ColumnDecoder::decode(const pb::Events& columns, std::vector<Event>& events) {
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
