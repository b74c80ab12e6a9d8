// When streamed lifetimes were last used, and how many bytes were dead as the run went on.
#pragma once

#include <functional>

#include "tools/attribute/process_device.h"

namespace vramtap::tools {

inline bool has_seen_uses(const ProcessDevice& device) {
  return device.figures.uses().ticks() != 0;
}

// For a lifetime that has died or survived. Nothing if unknown.
inline std::optional<Moment> last_use_of(const Lifetime& life, const ProcessDevice& device) {
  // What outlives the events of a thinned trace may have been used after them.
  return life.death || !device.trace.summary.thinned() ? life.uses.unused_since : std::nullopt;
}

// Calls `visit` at each change, in order of time.
void for_each_dead_level(const ProcessDevice& device,
                         const std::function<void(uint64_t time, uint64_t bytes)>& visit);

}  // namespace vramtap::tools
