// bitsandbytes keeps Adam's state in a byte an element, with a float32 scale for every 256.
#include "tools/predict/remedies/remedy.h"

namespace vramtap::tools {

Obstacle Optimizer8BitRemedy::obstacle(const Workload& workload) {
  const JobFacts& facts = *workload.facts;
  return !facts.trains                                   ? Obstacle::kNoTraining
         : is_8bit_optimizer(facts.optimizer)            ? Obstacle::kInUse
         : !is_adam(facts.optimizer) || facts.is_sharded ? Obstacle::kOtherOptimizer
         : std::ranges::any_of(workload.blocks,
                               [](const PlannedBlock& block) {
                                 return block.purpose == Purpose::kState &&
                                        block.float_bytes == 0 && block.bytes >= kMiB;
                               })
             ? Obstacle::kInUse
             : Obstacle::kNone;
}

void Optimizer8BitRemedy::apply(Workload& workload, uint64_t /*amount*/) {
  constexpr uint64_t kSmallestQuantized = 4096;
  constexpr double kWithScales = 1 + 4.0 / 256;
  // Trainer keeps the state of embeddings in float32. A tied one's may count as the head's.
  const auto stays_float32 = [&](const ModelPart& module) {
    const auto is_tied = [](const auto& entry) { return entry.second.is_tied; };
    return workload.facts->loop == TrainingLoop::kTrainer &&
           (is_embedding_type(module.type) ||
            (&module == workload.model().head() &&
             std::ranges::any_of(workload.model().parts(), is_tied)));
  };
  for (PlannedBlock& block : workload.blocks) {
    if (block.purpose == Purpose::kState) {
      const bool is_quantized =
          block.dims.elements >= kSmallestQuantized && !stays_float32(*block.module);
      block.set_float_bytes(is_quantized ? 1 : 4);
      block.scale(is_quantized ? kWithScales : 1);
    }
  }
  remove_all(workload, Purpose::kOptimizerScratch);
  workload.settle();
}

}  // namespace vramtap::tools
