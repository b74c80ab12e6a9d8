// One kernel updates the weights in place, so a step makes no temporaries.
#include "tools/predict/remedies/remedy.h"

namespace vramtap::tools {

Obstacle FusedOptimizerRemedy::obstacle(const Workload& workload) {
  return !workload.facts->trains               ? Obstacle::kNoTraining
         : !is_adam(workload.facts->optimizer) ? Obstacle::kOtherOptimizer
         : workload.bytes_of(Purpose::kOptimizerScratch) < workload.bytes_of(Purpose::kState) / 100
             ? Obstacle::kInUse
             : Obstacle::kNone;
}

void FusedOptimizerRemedy::apply(Workload& workload, uint64_t /*amount*/) {
  remove_all(workload, Purpose::kOptimizerScratch);
  workload.settle();
}

}  // namespace vramtap::tools
