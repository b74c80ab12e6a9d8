// The blocks that the finding dead_memory names are freed at their last use.
#include "tools/predict/remedies/remedy.h"

namespace vramtap::tools {

Obstacle FreeDeadRemedy::obstacle(const Workload& workload) {
  const auto is_dead = [](const PlannedBlock& block) { return block.last_use < block.death; };
  return std::ranges::any_of(workload.blocks, is_dead) ? Obstacle::kNone
                                                       : Obstacle::kNothingToChange;
}

void FreeDeadRemedy::apply(Workload& workload, uint64_t /*amount*/) {
  // What an optimizer has read can be dropped only when its step is over.
  std::map<Position, Position> steps;  // the first birth of each, and the last
  bool is_in_step = false;
  for (const PlannedBlock& block : workload.blocks) {
    if (!std::exchange(is_in_step, block.stage == Stage::kOptimizer) && is_in_step) {
      steps[block.birth];
    }
    if (is_in_step) {
      steps.rbegin()->second = block.birth;
    }
  }
  for (PlannedBlock& block : workload.blocks) {
    if (block.last_use < block.death) {
      const auto later = steps.upper_bound(block.last_use + 1);
      const Position step_end = later != steps.begin() ? std::prev(later)->second + kJust : 0;
      block.drop_at(std::max(std::exchange(block.last_use, kNever), step_end));
    }
  }
  workload.settle();
}

}  // namespace vramtap::tools
