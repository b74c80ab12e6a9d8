// A checkpointed layer keeps only its input. As backward reaches it, its forward is run again.
#include "tools/predict/remedies/remedy.h"

namespace vramtap::tools {
namespace {

struct CheckpointedCall {
  BlockSpan forward;
  BlockSpan backward;
};

// A layer may be called more than once, so each call is matched by when its blocks are freed.
std::vector<CheckpointedCall> checkpointed_calls(const Pass& pass, uint64_t layers) {
  const std::vector<BlockSpan> backward = layer_calls(pass.backward);
  std::vector<CheckpointedCall> calls;
  for (const BlockSpan forward : layer_calls(pass.forward)) {
    const int layer = forward.front().module->layer;
    std::vector<Position> deaths;
    for (const PlannedBlock& block : forward) {
      if (block.is_saved()) {
        deaths.push_back(block.death);
      }
    }
    if (deaths.empty() || (layers != 0 && static_cast<uint64_t>(layer) >= layers)) {
      continue;
    }
    std::ranges::sort(deaths);
    const auto later = std::ranges::upper_bound(backward, deaths[deaths.size() / 2], {},
                                                [](BlockSpan call) { return call.front().birth; });
    if (later != backward.begin() && later[-1].front().module->layer == layer) {
      calls.push_back({forward, later[-1]});
    }
  }
  return calls;
}

// The latest block that is alive as the call starts, and is not just a statistic or a position.
PlannedBlock* input_of(BlockSpan call, BlockSpan forward) {
  constexpr size_t kCandidates = 4;
  constexpr uint64_t kSmallOneIn = 16;
  std::vector<PlannedBlock*> alive;
  uint64_t largest = 0;
  for (PlannedBlock* block = call.data(); block != forward.data() && alive.size() < kCandidates;) {
    --block;
    if (block->is_activation() && block->float_bytes != 0 && block->death > call.front().birth) {
      alive.push_back(block);
      largest = std::max(largest, block->bytes);
    }
  }
  const auto found = std::ranges::find_if(
      alive, [&](const PlannedBlock* block) { return block->bytes >= largest / kSmallOneIn; });
  return found != alive.end() ? *found : nullptr;
}

// It stops once the last block that the layer's own nodes need has been made.
void recompute(const CheckpointedCall& call, PlannedBlocks& added) {
  const Position start = call.backward.front().birth;
  const auto is_needed = [&](const PlannedBlock& block) {
    return block.is_saved() && block.death > start;
  };
  BlockSpan forward = call.forward;
  while (!forward.empty() && !is_needed(forward.back())) {
    forward = forward.first(forward.size() - 1);
  }
  for (const PlannedBlock& block : forward) {
    if (block.death != kNever) {
      PlannedBlock& copy = added.emplace_back(
          block.moved(squeezed_after(start - 1, forward.front().birth, forward.back().birth + 1)));
      copy.death = is_needed(block) ? block.death : copy.death;
      copy.stage = Stage::kRecompute;
      copy.ends_in_backward = true;
    }
  }
}

}  // namespace

Obstacle CheckpointingRemedy::obstacle(const Workload& workload) {
  const Obstacle general = obstacle_to_reading_steps(workload);
  return general != Obstacle::kNone          ? general
         : workload.facts->is_checkpointed   ? Obstacle::kInUse
         : workload.model().layers().empty() ? Obstacle::kNoLayers
                                             : Obstacle::kNone;
}

void CheckpointingRemedy::apply(Workload& workload, uint64_t amount) {
  PlannedBlocks added;
  for (const Pass& pass : passes_of(workload.blocks)) {
    const std::vector<CheckpointedCall> calls = checkpointed_calls(pass, amount);
    std::vector<std::pair<PlannedBlock*, Position>> inputs;
    for (const CheckpointedCall& call : calls) {
      inputs.emplace_back(input_of(call.forward, pass.forward), call.backward.back().birth + kJust);
      recompute(call, added);
    }
    for (const CheckpointedCall& call : calls) {
      for (PlannedBlock& block : call.forward) {
        // Autocast caches its copies of trained weights until the forward pass ends.
        const bool is_cached = block.purpose == Purpose::kWeightCopy && !workload.has_adapters;
        if (block.is_saved() && block.death > call.backward.front().birth) {
          block.drop_at(is_cached ? pass.forward_end : call.forward.back().birth + kJust);
        }
      }
    }
    for (const auto& [input, until] : inputs) {
      if (input != nullptr && input->death < until) {
        input->death = until;
        input->saved_by = Operator::kOther;
        input->ends_in_backward = true;
      }
    }
  }
  workload.settle(added);
}

}  // namespace vramtap::tools
