#include "proto/trace/columns.h"

#include <algorithm>

namespace vramtap::trace {
namespace {

constexpr int kMemoryShift = 5;
constexpr int kFlagsShift = 8;
constexpr int kPoolShift = 8;
static_assert(static_cast<int>(kLastKind) < 1 << kMemoryShift);
static_assert(static_cast<int>(kLastMemory) < 1 << (kFlagsShift - kMemoryShift));

int64_t minus(uint64_t value, uint64_t before) { return static_cast<int64_t>(value - before); }
uint64_t plus(uint64_t before, int64_t change) { return before + static_cast<uint64_t>(change); }

}  // namespace

void to_columns(std::span<const Event> events, pb::Events& columns) {
  columns.Clear();
  Event before;
  for (const Event& event : events) {
    columns.add_tag(static_cast<uint32_t>(event.kind) |
                    static_cast<uint32_t>(event.memory) << kMemoryShift |
                    uint32_t{event.flags} << kFlagsShift);
    columns.add_owner(event.device | static_cast<uint32_t>(event.pool) << kPoolShift);
    columns.add_time(minus(event.time, before.time));
    columns.add_address(minus(event.address, before.address));
    columns.add_stream(minus(event.stream, before.stream));
    columns.add_thread(minus(event.thread, before.thread));
    columns.add_size(event.size);
    columns.add_extra(event.extra);
    columns.add_stack(static_cast<uint32_t>(event.stack));
    columns.add_shape(event.shape.number());
    before = event;
  }
}

bool from_columns(const pb::Events& columns, std::vector<Event>& events) {
  const int count = columns.tag_size();
  const auto lengths = {columns.owner_size(),  columns.time_size(),   columns.address_size(),
                        columns.stream_size(), columns.thread_size(), columns.size_size(),
                        columns.extra_size(),  columns.stack_size(),  columns.shape_size()};
  events.clear();
  if (!std::ranges::all_of(lengths, [&](int length) { return length == count; })) {
    return false;
  }
  Event event;
  for (int row = 0; row < count; ++row) {
    const uint32_t tag = columns.tag(row);
    event = {.time = plus(event.time, columns.time(row)),
             .address = plus(event.address, columns.address(row)),
             .size = columns.size(row),
             .extra = columns.extra(row),
             .stream = plus(event.stream, columns.stream(row)),
             .thread = static_cast<uint32_t>(plus(event.thread, columns.thread(row))),
             .stack = StackId{columns.stack(row)},
             .kind = static_cast<Kind>(tag % (1 << kMemoryShift)),
             .memory = static_cast<Memory>(tag % (1 << kFlagsShift) >> kMemoryShift),
             .device = static_cast<DeviceOrdinal>(columns.owner(row)),
             .pool = static_cast<PoolId>(columns.owner(row) >> kPoolShift),
             .flags = static_cast<uint8_t>(tag >> kFlagsShift),
             .shape = ShapeId(columns.shape(row))};
    if (event.kind > kLastKind || event.memory > kLastMemory) {
      return false;
    }
    events.push_back(event);
  }
  return true;
}

}  // namespace vramtap::trace
