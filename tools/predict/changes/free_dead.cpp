#include "tools/predict/changes/free_dead.h"

#include <unordered_map>

#include "tools/attribute/usage.h"

namespace vramtap::tools {

std::optional<uint64_t> peak_if_freed(const ProcessDevice& device) {
  const pb::Uses& uses = device.figures.uses();
  const uint64_t peak = device.allocated_peak();
  if (!device.figures.has_uses() || device.trace.has_gap() || uses.peak() < peak - peak / 10) {
    return std::nullopt;
  }
  uint64_t bytes = std::min(uses.peak_if_freed() + (peak - std::min(uses.peak(), peak)), peak);
  // The ledger takes all that was never used again for dead, although the job may have been cut
  // short.
  if (device.oom || !device.trace.ended_well()) {
    bytes = std::max(bytes, device.snapshot->allocated() - usage_sums(device.blocks).dead +
                                (device.oom ? device.oom->facts->size() : 0));
  }
  return bytes;
}

Change free_dead(const ProcessDevice& device) {
  std::unordered_map<uint64_t, Moment> ends;  // by id
  const auto note_end = [&](const Lifetime& life) {
    if (is_surely_dead(life, device.trace, device.figures) && life.uses.unused_since &&
        (!life.death || life.uses.unused_since->sequence < life.death->sequence)) {
      ends[life.id] = *life.uses.unused_since;
    }
  };
  LifetimeReader(device.trace, device.figures, {.on_death = note_end, .on_survivor = note_end})
      .play_all();
  return [ends = std::move(ends)](Lifetime life) {
    if (const auto end = ends.find(life.id); end != ends.end()) {
      life.death = end->second;
    }
    return std::vector{life};
  };
}

}  // namespace vramtap::tools
