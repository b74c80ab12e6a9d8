// The model is frozen, and attention's queries and values get PEFT's adapters, in float32.
// Gradients and state go, and so does what was saved only for a weight's gradient.
#include <ranges>

#include "tools/predict/remedies/remedy.h"

namespace vramtap::tools {
namespace {

bool gets_adapter(const ModelPart& module) {
  return module.layer != kNoLayer && module.weight.rank == 2 && is_linear_type(module.type) &&
         is_lora_target(module.name());
}

// Each has two matrices, and with each come its gradient and the optimizer's state.
void add_adapters(const Workload& workload, PlannedBlocks& added) {
  const uint32_t copies = 2 + states_per_weight(workload.facts->optimizer);
  for (const PlannedBlock& weight : workload.blocks) {
    if (weight.purpose == Purpose::kWeight && weight.dims.rank == 2 &&
        gets_adapter(*weight.module)) {
      PlannedBlock adapter = weight;
      adapter.purpose = Purpose::kFixed;
      for (const uint64_t side : {weight.dims.height, weight.dims.width}) {
        adapter.bytes = plausible(side * kLoraRank * 4);
        added.insert(added.end(), copies, adapter);
      }
    }
  }
}

// An adapter saves its input, or else its own copy in the dtype that it computes in.
void run_adapters(const Pass& pass, bool uses_autocast, std::set<const PlannedBlock*>& kept,
                  PlannedBlocks& added) {
  const std::map<const ModelPart*, Position> ends = backward_ends(pass);
  for (const auto& [input, output] : linear_calls(pass.whole())) {
    if (input == nullptr || !gets_adapter(*output->module) || !ends.contains(output->module)) {
      continue;
    }
    for (int count = 0; count < 2; ++count) {  // its result, and that times a scale
      added.push_back(output->copy_for(output->birth + kJust, output->birth + 2 * kJust));
      added.back().made_by = Operator::kOther;
    }
    if (!input->is_saved()) {
      continue;
    }
    if (input->float_bytes == 4) {
      kept.insert(input);
      continue;
    }
    PlannedBlock& copy =
        added.emplace_back(input->copy_for(output->birth + kJust, ends.at(output->module)));
    copy.set_float_bytes(uses_autocast ? 2 : 4);
    copy.module = output->module;
    copy.saved_by = Operator::kLinear;
    copy.ends_in_backward = true;
  }
}

void freeze(const Pass& pass, const std::set<const PlannedBlock*>& kept) {
  const auto has_adapter = [](const PlannedBlock& block) { return gets_adapter(*block.module); };
  std::map<const PlannedBlock*, Position> last_reads;
  for (const auto& [input, output] : linear_calls(pass.whole())) {
    last_reads[input] = output->birth;
  }
  // Nothing before the first adapter needs a gradient.
  bool needs_gradient = false;
  for (auto block = pass.whole().begin(); block != pass.whole().end(); ++block) {
    needs_gradient |= has_adapter(*block);
    if (block->is_saved() && !kept.contains(&*block) &&
        (block->is_saved_for_weight || !needs_gradient)) {
      const auto read = last_reads.find(&*block);
      const Position next = block + 1 != pass.whole().end() ? block[1].birth : block->birth;
      block->drop_at((read != last_reads.end() ? read->second : next) + 3 * kJust);
    }
  }
  needs_gradient = false;
  for (PlannedBlock& block : pass.backward | std::views::reverse) {
    needs_gradient |= has_adapter(block);
    // A block with no shape in a Linear's backward is the scratch for its bias's gradient.
    const bool is_for_weight = block.purpose == Purpose::kWeightCopy ||
                               (block.purpose == Purpose::kBatch &&
                                block.made_by == Operator::kLinear && block.dims.rank == 0);
    if (block.stage == Stage::kBackward && (is_for_weight || !needs_gradient) &&
        block.death != kNever) {
      block.bytes = 0;
    }
  }
}

}  // namespace

std::set<std::string_view> lora_targets(const Workload& workload) {
  std::set<std::string_view> names;
  for (const auto& [path, part] : workload.model().parts()) {
    if (gets_adapter(part)) {
      names.insert(part.name());
    }
  }
  return names;
}

std::set<std::string_view> task_heads(const Workload& workload) {
  const Model& model = workload.model();
  const ModelPart* network = workload.facts->transformers_model;
  std::set<std::string_view> with_linears;
  std::set<std::string_view> others;
  for (const auto& [path, part] : model.parts()) {
    const std::string_view outer =
        network != nullptr && network->contains(part) ? network->path : model.outermost(part);
    const std::string_view inner = path.substr(std::min(outer.size() + 1, path.size()));
    const std::string_view child = inner.substr(0, inner.find('.'));
    if (part.layer != kNoLayer || &part == model.head() || is_embedding_type(part.type)) {
      others.insert(child);
    } else if (is_linear_type(part.type) && !child.empty()) {
      with_linears.insert(child);
    }
  }
  std::erase_if(with_linears, [&](std::string_view child) { return others.contains(child); });
  return with_linears;
}

Obstacle LoraRemedy::obstacle(const Workload& workload) {
  // A layer that is frozen now saves nothing, and would with an adapter.
  std::set<int> frozen;
  for (const auto& [path, part] : workload.model().parts()) {
    frozen.insert(gets_adapter(part) ? part.layer : kNoLayer);
  }
  frozen.erase(kNoLayer);
  for (const PlannedBlock& block : workload.blocks) {
    frozen.erase(block.purpose == Purpose::kGradient ? block.module->layer : kNoLayer);
  }
  const Obstacle general = obstacle_to_reading_steps(workload);
  return general != Obstacle::kNone                                     ? general
         : workload.has_adapters                                        ? Obstacle::kInUse
         : lora_targets(workload).empty()                               ? Obstacle::kNothingToChange
         : !frozen.empty() || workload.facts->trained_models.size() > 1 ? Obstacle::kPartlyFrozen
                                                                        : Obstacle::kNone;
}

void LoraRemedy::apply(Workload& workload, uint64_t /*amount*/) {
  PlannedBlocks added;
  add_adapters(workload, added);
  for (const Pass& pass : passes_of(workload.blocks)) {
    std::set<const PlannedBlock*> kept;
    run_adapters(pass, workload.uses_autocast, kept, added);
    freeze(pass, kept);
  }
  for (const Purpose purpose :
       {Purpose::kGradient, Purpose::kState, Purpose::kOptimizerScratch, Purpose::kBucket}) {
    remove_all(workload, purpose);
  }
  workload.has_adapters = true;
  workload.settle(added);
}

}  // namespace vramtap::tools
