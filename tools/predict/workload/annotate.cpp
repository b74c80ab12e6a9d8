#include <algorithm>

#include "tools/predict/workload/reader.h"

namespace vramtap::tools {
namespace {

// Weights that were replaced, as by a cast, count once: with those that lived longest.
void add_weights(const Workload& workload, Model& model) {
  const auto first_call = std::ranges::find_if(workload.blocks, &PlannedBlock::is_activation);
  const Position start = first_call != workload.blocks.end() ? first_call->birth : 0;
  for (const PlannedBlock& block : workload.blocks) {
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

// The first dimension of the model's input. Where no input was made just before the pass, that of
// the first activation which is not flattened.
uint64_t batch_size_of(const Pass& pass, BlockSpan all) {
  constexpr ptrdiff_t kMostInputs = 16;
  const auto has_rank = [](uint32_t least) {
    return [least](const PlannedBlock& block) {
      return block.is_activation() && block.dims.rank >= least;
    };
  };
  const auto first = std::ranges::find_if(pass.forward, has_rank(2));
  if (first == pass.forward.end()) {
    return 0;
  }
  const ptrdiff_t start = pass.forward.data() - all.data();
  for (ptrdiff_t index = start - 1; index >= std::max<ptrdiff_t>(start - kMostInputs, 0); --index) {
    const PlannedBlock& input = all[index];
    const bool is_input = input.stage == Stage::kOther && input.purpose <= Purpose::kBatch;
    if (is_input && input.dims.rank >= 2 && input.death > first->birth &&
        first->dims.lead % input.dims.lead == 0) {
      return input.dims.lead;
    }
  }
  const auto unflattened = std::ranges::find_if(pass.forward, has_rank(3));
  return (unflattened != pass.forward.end() ? unflattened : first)->dims.lead;
}

// By the optimizer that has most weights.
std::string_view main_optimizer(const Model& model) {
  std::map<std::string_view, uint64_t> bytes{{"", 0}};
  for (const auto& [path, part] : model.parts()) {
    bytes[part.optimizer] += part.optimizer.empty() ? 0 : part.weight_bytes;
  }
  return std::ranges::max_element(bytes, {}, [](const auto& one) { return one.second; })->first;
}

// Before Python 3.11 a frame does not name its class, and the outermost module is taken.
const ModelPart* transformers_model_of(const PlannedBlock& block, const Model& model) {
  std::set<std::string_view> types;
  for (const Frame& frame : block.place->stack.frames) {
    if (is_transformers_model(frame)) {
      types.insert(frame.function.substr(0, frame.function.find('.')));
    }
  }
  const ModelPart* outermost = nullptr;
  for (const auto& [path, part] : model.parts()) {
    if (!types.empty() && !path.empty() && part.contains(*block.module)) {
      if (types.contains(part.type)) {
        return &part;
      }
      outermost = outermost != nullptr ? outermost : &part;
    }
  }
  return outermost;
}

}  // namespace

void annotate(Workload& workload, JobFacts& facts) {
  add_weights(workload, facts.model);
  facts.model.find_layers_and_ties();
  find_all_weight_copies(workload.blocks);
  find_saved_for_weights(workload.blocks);
  facts.optimizer = main_optimizer(facts.model);
  workload.has_adapters = std::ranges::any_of(
      facts.model.parts(), [](const auto& entry) { return is_adapter_path(entry.first); });

  const std::vector<Pass> passes = passes_of(workload.blocks);
  facts.trains = !passes.empty();
  facts.batch_size = facts.trains ? batch_size_of(passes.front(), workload.blocks) : 0;
  std::set<const Place*> places;
  for (const PlannedBlock& block : workload.blocks) {
    if (block.is_activation() && block.module->layer != kNoLayer) {
      if (places.empty()) {
        facts.transformers_model = transformers_model_of(block, facts.model);
      }
      facts.is_checkpointed |= block.stage == Stage::kRecompute ||
                               (places.insert(block.place).second && is_checkpointed(*block.place));
    }
  }
}

}  // namespace vramtap::tools
