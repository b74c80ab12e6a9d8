// No block changes: the allocator maps pages in place of whole segments.
#include "tools/predict/remedies/remedy.h"

namespace vramtap::tools {

Obstacle ExpandableSegmentsRemedy::obstacle(const Workload& workload) {
  return workload.allocator.settings.expandable ? Obstacle::kInUse : Obstacle::kNone;
}

void ExpandableSegmentsRemedy::apply(Workload& workload, uint64_t /*amount*/) {
  ReplayedAllocator& allocator = workload.allocator;
  SettingsChange(replace_placement(allocator.text, kExpandableSetting))
      .apply_to(allocator.settings);
}

}  // namespace vramtap::tools
