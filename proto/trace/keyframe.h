// A pb::Keyframe, unpacked.
#pragma once

#include <vector>

#include "proto/ring/event.h"
#include "trace.pb.h"

namespace vramtap::trace {

struct StateEvent {
  Event event;
  uint32_t phase = 0;
};

struct Keyframe {
  pb::Keyframe head;  // without `state` and `phases`
  std::vector<StateEvent> state;
};

}  // namespace vramtap::trace
