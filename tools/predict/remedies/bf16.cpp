// Autocast: products are computed in bfloat16, from a copy of each float32 weight.
#include "tools/predict/remedies/precision.h"
#include "tools/predict/remedies/remedy.h"

namespace vramtap::tools {

Obstacle Bf16Remedy::obstacle(const Workload& workload) {
  const Obstacle general = obstacle_to_reading_steps(workload);
  return general != Obstacle::kNone        ? general
         : workload.uses_autocast          ? Obstacle::kInUse
         : !has_float32_weights(workload)  ? Obstacle::kNothingToChange
         : workload.facts->card_lacks_bf16 ? Obstacle::kOldCard
                                           : Obstacle::kNone;
}

void Bf16Remedy::apply(Workload& workload, uint64_t /*amount*/) {
  PlannedBlocks added;
  for (const Pass& pass : passes_of(workload.blocks)) {
    std::map<const ModelPart*, Position> ends = backward_ends(pass);
    std::set<std::pair<const ModelPart*, Stage>> copied;
    for (const PlannedBlock& block : pass.whole()) {
      const ModelPart& module = *block.module;
      if (!multiplies_matrices(block.made_by) || module.weight_item_bytes != 4 ||
          module.weight.rank < 2 || !copied.emplace(&module, block.stage).second) {
        continue;
      }
      // In forward it is the weight, and in backward the gradient before that is cast.
      PlannedBlock& copy = added.emplace_back(
          block.copy_for(block.birth - 2 * kJust, std::max(ends[&module], pass.forward_end)));
      copy.bytes = module.weight.elements * 2;
      copy.dims = module.weight;
      copy.float_bytes = 2;
      copy.purpose = Purpose::kWeightCopy;
      copy.made_by = Operator::kCast;
      copy.ends_in_backward = copy.death > pass.forward_end;
      copy.saved_by = copy.ends_in_backward && block.stage != Stage::kBackward ? block.made_by
                                                                               : Operator::kNone;
    }
  }
  lower_activations(workload, Precision::kAutocast, added);
  workload.uses_autocast = true;
  workload.settle(added);
}

}  // namespace vramtap::tools
