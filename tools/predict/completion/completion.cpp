#include "tools/predict/completion/completion.h"

namespace vramtap::tools {
namespace {

bool is_live(const PlannedBlock& block, Purpose purpose) {
  return block.purpose == purpose && block.death == kNever;
}

// With accumulation, there may have been passes and yet no step.
bool has_finished_step(const Workload& workload, Stage died_in) {
  return std::ranges::any_of(workload.blocks, [&](const PlannedBlock& block) {
    return (block.purpose == Purpose::kGradient && block.death != kNever) ||
           (block.purpose == Purpose::kState && died_in != Stage::kOptimizer &&
            !is_in_constructor(*block.place));
  });
}

// An evaluation before the first step can pass for a part of it, since autocast makes a graph for
// its copies of the weights even under no_grad. But nothing of such a call is kept for backward.
void set_aside_earlier_calls(BlockSpan forward) {
  const auto kept = std::ranges::find_if(forward, [](const PlannedBlock& block) {
    return block.is_activation() && block.place->stack.records_graph &&
           (block.death == kNever || block.ends_in_backward);
  });
  const std::vector<BlockSpan> calls = layer_calls(forward);
  const auto layer_of = [](BlockSpan call) { return call.front().module->layer; };
  auto first = std::ranges::find_if(
      calls, [&](BlockSpan call) { return kept != forward.end() && &call.back() >= &*kept; });
  if (first == calls.end()) {
    return;
  }
  while (first != calls.begin() && layer_of(first[-1]) < layer_of(*first)) {  // frozen layers
    --first;
  }
  if (std::ranges::find(calls.begin(), first, layer_of(*first), layer_of) == first) {
    return;
  }
  for (PlannedBlock& block : BlockSpan(forward.data(), std::min(&*kept, &first->front()))) {
    block.stage = block.stage == Stage::kForward ? Stage::kInference : block.stage;
  }
}

// Adds the state that is missing, and one step's temporaries. Then the gradients are freed.
void add_optimizer_step(Workload& workload, Completion& completion) {
  const std::string_view type = workload.facts->optimizer;
  std::map<uint64_t, uint64_t> present;  // how many states there are of each size
  PlannedBlocks gradients;
  for (PlannedBlock& block : workload.blocks) {
    present[block.dims.elements] += is_live(block, Purpose::kState) ? 1 : 0;
    if (is_live(block, Purpose::kOptimizerScratch)) {
      block.death = workload.end;
    } else if (is_live(block, Purpose::kGradient)) {
      gradients.push_back(block);
    }
  }
  Position now = workload.end;
  PlannedBlocks added;
  const auto add = [&](const PlannedBlock& gradient, Purpose purpose, Position until) -> auto& {
    PlannedBlock& block = added.emplace_back(gradient.copy_for(++now, until));
    block.stage = Stage::kOptimizer;
    block.purpose = purpose;
    block.ends_in_backward = false;
    return block;
  };
  std::ranges::reverse(gradients);
  for (const PlannedBlock& gradient : gradients) {
    for (uint32_t count = 0; completion.is_first_step && count < states_per_weight(type); ++count) {
      if (uint64_t& left = present[gradient.dims.elements]; left != 0) {
        --left;
        continue;
      }
      PlannedBlock& state = add(gradient, Purpose::kState, kNever);
      state.set_float_bytes(is_8bit_optimizer(type) ? 1 : state.float_bytes);
      completion.state += state.bytes;
    }
  }
  const Position end = now + static_cast<Position>(gradients.size()) + 1;
  for (const PlannedBlock& gradient : completion.is_fused ? PlannedBlocks() : gradients) {
    add(gradient, Purpose::kOptimizerScratch, end);
  }
  for (PlannedBlock& block : workload.blocks) {
    block.death = is_live(block, Purpose::kGradient) ? end + 1 : block.death;
  }
  workload.settle(added);
}

// The second step has the optimizer's state from its start.
void repeat_first_pass(Workload& workload) {
  const Pass pass = passes_of(workload.blocks).front();
  const Position shift = workload.end - pass.forward.front().birth;
  PlannedBlocks added;
  for (PlannedBlock& block : pass.whole()) {
    const bool is_made_once = block.death == kNever && block.purpose != Purpose::kBatch;
    if (!is_made_once) {
      added.push_back(block.moved([&](Position position) { return position + shift; }));
      block.death = std::min(block.death, pass.forward_end + shift);
    }
  }
  workload.settle(added);
}

}  // namespace

Completion complete_step(Workload& workload) {
  // Backward's thread makes a handle of cuBLAS, which takes this much on an H100.
  constexpr uint64_t kSecondHandle = 64 * kMiB;
  const PlannedBlock refused = workload.blocks.back();
  const JobFacts& facts = *workload.facts;
  Completion completion{
      .died_in = refused.stage == Stage::kRecompute ? Stage::kBackward : refused.stage,
      .is_first_step = !has_finished_step(workload, refused.stage)};
  const std::vector<Pass> passes = passes_of(workload.blocks);
  if (!facts.trains || refused.stage < Stage::kForward) {
    return completion;
  }
  if (refused.stage != Stage::kOptimizer && passes.size() > 1) {
    completion.repeats_pass = complete_like_last_pass(workload);
    if (!completion.repeats_pass) {
      return completion;
    }
  } else if (refused.stage != Stage::kOptimizer) {
    if (!passes.empty()) {
      set_aside_earlier_calls(passes.front().forward);
    }
    // A compiled or sharded model's blocks do not show its layers and weights.
    const PlannedBlocks trained = trained_weights(workload);
    if (trained.empty() || facts.optimizer.empty() || facts.is_compiled || facts.is_sharded ||
        (refused.stage == Stage::kForward && !complete_forward(workload, completion))) {
      return completion;
    }
    complete_backward(workload, trained, completion);
    if (refused.stage == Stage::kForward) {
      workload.direct += kSecondHandle;
      workload.outside += kSecondHandle;
    }
  }
  if (completion.is_first_step || refused.stage == Stage::kOptimizer) {
    // Trainer's default is fused. Of PyTorch's own optimizers, SGD works in place.
    completion.is_fused =
        refused.purpose != Purpose::kOptimizerScratch &&
        (facts.loop == TrainingLoop::kTrainer || is_8bit_optimizer(facts.optimizer) ||
         states_per_weight(facts.optimizer) < 2);
    add_optimizer_step(workload, completion);
  }
  if (completion.is_first_step) {
    repeat_first_pass(workload);
  }
  completion.is_whole = true;
  return completion;
}

}  // namespace vramtap::tools
