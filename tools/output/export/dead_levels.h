// How many bytes were dead as the run went on.
#pragma once

#include <functional>

#include "tools/attribute/process_device.h"

namespace vramtap::tools {

inline bool has_seen_uses(const ProcessDevice& device) {
  return device.figures.uses().ticks() != 0;
}

// Calls `visit` at each change, in order of time.
void for_each_dead_level(const ProcessDevice& device,
                         const std::function<void(uint64_t time, uint64_t bytes)>& visit);

}  // namespace vramtap::tools
