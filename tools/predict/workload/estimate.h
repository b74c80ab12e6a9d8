// What a workload needs.
#pragma once

#include "tools/predict/workload/workload.h"

namespace vramtap::tools {

// The sum of the requests at their highest. No allocator needs less, and it is quick to find.
uint64_t requested_peak(const Workload& workload);

// The same in each of `points` equal stretches of the workload.
std::vector<uint64_t> requested_levels(const Workload& workload, size_t points);

struct ReplayedNeed {
  uint64_t allocated;
  uint64_t required;
  uint64_t work;  // how many events were played
};
// Through the model of the allocator, to within half a percent.
ReplayedNeed replay_workload(const Workload& workload);

}  // namespace vramtap::tools
