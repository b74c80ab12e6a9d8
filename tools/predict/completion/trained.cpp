#include "tools/attribute/modules.h"
#include "tools/predict/completion/completion.h"

namespace vramtap::tools {

// The graph shows which of the modules that have run are trained. One that has not is taken to be
// like its peer in the latest layer that has. With no peer, it is trained if the optimizer has it,
// unless the optimizer also has weights that are seen to be frozen.
PlannedBlocks trained_weights(Workload& workload) {
  const bool shows_graph = std::ranges::any_of(
      workload.model().parts(), [](const auto& entry) { return entry.second.gets_gradients; });
  const PlannedBlock& refused = workload.blocks.back();
  std::set<const ModelPart*> finished;
  std::map<std::string, bool> peers;
  for (const PlannedBlock& block : workload.blocks) {
    const ModelPart* module = block.module;
    // The graph of a layer that is still running may be out of a census's sight.
    const bool is_running = refused.stage == Stage::kForward &&
                            (module->contains(*refused.module) ||
                             (module->layer != kNoLayer && module->layer == refused.module->layer));
    if (shows_graph && block.stage == Stage::kForward && module->weight_bytes != 0 && !is_running &&
        finished.insert(module).second) {
      peers[folded_module(module->path)] = module->gets_gradients;
    }
  }
  const bool lists_frozen = std::ranges::any_of(finished, [&](const ModelPart* module) {
    return module->layer != kNoLayer && !peers[folded_module(module->path)] &&
           !module->optimizer.empty();
  });
  const auto is_trained = [&](const ModelPart& module) {
    if (module.gets_gradients || finished.contains(&module)) {
      return module.gets_gradients;
    }
    const auto peer = peers.find(folded_module(module.path));
    return !module.optimizer.empty() && (peer != peers.end() ? peer->second : !lists_frozen);
  };
  PlannedBlocks trained;
  for (const PlannedBlock& block : workload.blocks) {
    if (block.purpose == Purpose::kWeight && block.death == kNever && block.float_bytes != 0 &&
        is_trained(*block.module)) {
      trained.push_back(block);
    }
  }
  return trained;
}

}  // namespace vramtap::tools
