// Each batch is run in parts. Activations shrink, but from the second part on the gradients are
// there for the whole pass.
#include "tools/predict/remedies/remedy.h"

namespace vramtap::tools {

Obstacle AccumulateRemedy::obstacle(const Workload& workload) {
  return !workload.facts->trains          ? Obstacle::kNoTraining
         : workload.facts->batch_size < 2 ? Obstacle::kSmallBatch
                                          : Obstacle::kNone;
}

void AccumulateRemedy::apply(Workload& workload, uint64_t amount) {
  const uint64_t batch = workload.facts->batch_size;
  const uint64_t part = (batch + amount - 1) / amount;
  accumulate_share(workload, static_cast<double>(part) / static_cast<double>(batch));
}

void accumulate_share(Workload& workload, double share) {
  for (PlannedBlock& block : workload.blocks) {
    block.scale(block.purpose == Purpose::kBatch && block.stage != Stage::kInference ? share : 1);
  }
  // Every later part is like the second.
  PlannedBlocks added;
  for (const Pass& pass : passes_of(workload.blocks)) {
    const auto in_second =
        squeezed_after(pass.backward_end, pass.forward.front().birth, pass.backward_end);
    for (PlannedBlock& block : pass.backward.empty() ? BlockSpan() : pass.whole()) {
      if (block.purpose == Purpose::kGradient) {
        added.push_back(block.copy_for(in_second(block.birth), in_second(block.birth + 1)));
        added.back().purpose = Purpose::kWeightCopy;
      } else if (block.death <= pass.backward_end) {
        added.push_back(block.moved(in_second));
      } else if (block.purpose == Purpose::kBatch) {
        // An output, which its variable keeps until the next forward pass has made another.
        added.push_back(block.copy_for(in_second(block.birth), block.death));
        block.death = std::max(in_second(pass.forward_end), added.back().birth);
      }
    }
  }
  workload.settle(added);
}

}  // namespace vramtap::tools
