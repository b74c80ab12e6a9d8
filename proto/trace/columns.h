// Events to columns and back.
#pragma once

#include <span>
#include <vector>

#include "proto/ring/event.h"
#include "trace.pb.h"

namespace vramtap::trace {

void to_columns(std::span<const Event> events, pb::Events& columns);

// False if the columns differ in length or hold a value that no event can have.
bool from_columns(const pb::Events& columns, std::vector<Event>& events);

}  // namespace vramtap::trace
