// The head and the cross-entropy take a few rows at a time, each piece under a checkpoint.
#include "tools/predict/remedies/remedy.h"

namespace vramtap::tools {

std::pair<const PlannedBlock*, const ModelPart*> largest_loss(const Workload& workload) {
  std::pair<const PlannedBlock*, const ModelPart*> largest;
  const PlannedBlock* logits = nullptr;
  for (const PlannedBlock& block : workload.blocks) {
    if (block.stage != Stage::kForward || block.purpose != Purpose::kBatch || block.dims.rank < 2) {
      continue;
    }
    if (block.made_by == Operator::kLinear) {
      logits = &block;
    } else if (block.made_by == Operator::kSoftmax && logits != nullptr &&
               logits->dims.width == block.dims.width && block.module->layer == kNoLayer) {
      return {};  // another term of the loss needs the logits whole
    } else if (block.made_by == Operator::kLoss && logits != nullptr &&
               logits->dims.width == block.dims.width &&
               (largest.first == nullptr || block.bytes > largest.first->bytes)) {
      largest = {&block, logits->module};
    }
  }
  return largest;
}

Obstacle ChunkedLossRemedy::obstacle(const Workload& workload) {
  const PlannedBlock* loss = largest_loss(workload).first;
  const Obstacle general = obstacle_to_reading_steps(workload);
  return general != Obstacle::kNone               ? general
         : loss == nullptr                        ? Obstacle::kNothingToChange
         : is_checkpointed(*loss->place)          ? Obstacle::kInUse
         : loss->dims.rows() < 2 * kLossChunkRows ? Obstacle::kNothingToChange
                                                  : Obstacle::kNone;
}

void ChunkedLossRemedy::apply(Workload& workload, uint64_t /*amount*/) {
  const auto [loss, head] = largest_loss(workload);
  if (loss == nullptr) {
    return;
  }
  const uint64_t classes = loss->dims.width;
  PlannedBlocks added;
  for (const Pass& pass : passes_of(workload.blocks)) {
    const Position head_end = std::max(backward_ends(pass)[head], pass.forward_end);
    const bool is_fresh =
        std::ranges::count(pass.backward, Purpose::kGradient, &PlannedBlock::purpose) != 0;
    for (PlannedBlock& block : pass.whole()) {
      if (block.purpose == Purpose::kBatch && block.dims.width == classes &&
          block.module->layer == kNoLayer && block.dims.rows() > kLossChunkRows) {
        block.scale(static_cast<double>(kLossChunkRows) / static_cast<double>(block.dims.rows()));
        block.death = block.death > pass.backward_end ? head_end : block.death;
      } else if (block.stage == Stage::kBackward && block.module == head &&
                 block.birth < head_end && block.purpose != Purpose::kBatch &&
                 block.dims.is_like(head->weight)) {
        // Each piece makes a gradient for the head, beside the sum of those before it.
        added.push_back(block.copy_for(pass.forward_end + kJust, head_end));
        added.back().purpose = Purpose::kWeightCopy;
      } else if (block.purpose == Purpose::kWeightCopy && block.made_by == Operator::kEmbedding &&
                 is_fresh && block.dims.is_like(head->weight)) {
        block.bytes = 0;  // a tied embedding's gradient is added to that sum in place
      }
    }
  }
  workload.settle(added);
}

}  // namespace vramtap::tools
