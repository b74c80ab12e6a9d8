// The model itself is in bfloat16, and so are its gradients and the optimizer's state.
#include "tools/predict/remedies/precision.h"
#include "tools/predict/remedies/remedy.h"

namespace vramtap::tools {

const Place* upcast_of_weights(const Workload& workload) {
  std::set<uint64_t> halves;  // the sizes of the 16-bit blocks that were freed during the set-up
  std::map<const Place*, uint64_t> upcast{{nullptr, 0}};
  uint64_t all = 0;
  for (const PlannedBlock& block : workload.blocks) {
    if (block.stage == Stage::kOther && block.float_bytes == 2 && block.death != kNever) {
      halves.insert(block.dims.elements);
    } else if (block.purpose == Purpose::kWeight && block.float_bytes == 4) {
      all += block.bytes;
      upcast[block.place] +=
          block.made_by == Operator::kCast && halves.contains(block.dims.elements) ? block.bytes
                                                                                   : 0;
    }
  }
  const auto [place, bytes] =
      *std::ranges::max_element(upcast, {}, [](const auto& one) { return one.second; });
  return bytes > all / 2 ? place : nullptr;
}

Obstacle Bf16WeightsRemedy::obstacle(const Workload& workload) {
  return workload.bytes_of(Purpose::kWeight) == 0 ? Obstacle::kNothingToChange
         : workload.facts->is_compiled            ? Obstacle::kCompiled
         : !has_float32_weights(workload)         ? Obstacle::kInUse
         : workload.facts->card_lacks_bf16        ? Obstacle::kOldCard
                                                  : Obstacle::kNone;
}

void Bf16WeightsRemedy::apply(Workload& workload, uint64_t /*amount*/) {
  PlannedBlocks added;
  lower_activations(workload, Precision::kHalfWeights, added);
  for (PlannedBlock& block : workload.blocks) {
    if (block.purpose == Purpose::kWeightCopy && block.made_by == Operator::kCast) {
      block.bytes = 0;
    } else if (block.purpose > Purpose::kBatch && block.float_bytes == 4) {
      block.set_float_bytes(2);
    }
  }
  workload.settle(added);
}

}  // namespace vramtap::tools
