#include <algorithm>

#include "tools/predict/workload/reader.h"

namespace vramtap::tools {
namespace {

// Weights that were replaced, as by a cast, count once: with those that lived longest.
void add_weights(const Workload& workload, Model& model) {
  const auto first_call = std::ranges::find_if(workload.blocks, &PlannedBlock::is_activation);
  const Position start = first_call != workload.blocks.end() ? first_call->birth : 0;
  for (const PlannedBlock& block : workload.blocks) {
    if (block.is_activation() || block.purpose == Purpose::kGradient) {
      ModelPart& part = model.part(block.module->path);
      part.first_call = std::min(part.first_call, block.is_activation() ? block.birth : kNever);
      part.gets_gradients |= block.purpose == Purpose::kGradient;
    }
    if (block.purpose == Purpose::kWeight && block.death > start && !block.module->path.empty()) {
      ModelPart& part = model.part(block.module->path);
      part.weight_bytes += block.bytes;
      if (block.dims.elements > part.weight.elements) {
        part.weight = block.dims;
        part.weight_item_bytes = block.float_bytes;
      }
    }
  }
}

// An activation can have a weight's shape. But one call makes at most one copy of its weight in
// each dtype, and none in that of a gradient which it makes.
void find_weight_copies(BlockSpan call) {
  const ModelPart& module = *call.front().module;
  std::set<uint8_t> dtypes;
  for (const PlannedBlock& block : call) {
    if (block.purpose == Purpose::kGradient && block.dims.is_like(module.weight)) {
      dtypes.insert(block.float_bytes);
    }
  }
  for (PlannedBlock& block : call) {
    const bool may_be_copy = block.stage == Stage::kBackward || block.made_by == Operator::kCast;
    if (block.purpose == Purpose::kBatch && may_be_copy && module.weight.rank >= 2 &&
        block.dims.is_like(module.weight) &&
        (dtypes.insert(block.float_bytes).second || block.made_by == Operator::kEmbedding)) {
      block.purpose = Purpose::kWeightCopy;
    }
  }
}

void find_all_weight_copies(BlockSpan blocks) {
  while (!blocks.empty()) {
    const auto end = std::ranges::find_if(blocks, [&](const PlannedBlock& block) {
      return block.module != blocks.front().module || block.stage != blocks.front().stage;
    });
    find_weight_copies({blocks.begin(), end});
    blocks = {end, blocks.end()};
  }
}

// A node frees what it has saved right after it has made its results, which name its module.
void find_saved_for_weights(PlannedBlocks& blocks) {
  for (PlannedBlock& block : blocks) {
    if (block.is_activation() && block.saved_by == Operator::kMultiply) {
      const auto next = std::ranges::upper_bound(blocks, block.death, {}, &PlannedBlock::birth);
      block.is_saved_for_weight = next[-1].module->weight.rank == 1;
    } else {
      block.is_saved_for_weight =
          block.is_activation() &&
          (block.saved_by == Operator::kLinear || block.saved_by == Operator::kGroupedLinear);
    }
  }
}

}  // namespace

void annotate(Workload& workload, Model& model) {
  add_weights(workload, model);
  model.find_layers_and_ties();
  find_all_weight_copies(workload.blocks);
  find_saved_for_weights(workload.blocks);
}

}  // namespace vramtap::tools
