#include <algorithm>

#include "tools/predict/workload/reader.h"

namespace vramtap::tools {
namespace {

// The latest block from just before the pass that the first activation can have been made of.
const PlannedBlock* input_to(const PlannedBlock& first, BlockSpan before) {
  constexpr size_t kMostInputs = 16;
  const BlockSpan latest = before.last(std::min(before.size(), kMostInputs));
  const auto found = std::find_if(latest.rbegin(), latest.rend(), [&](const PlannedBlock& block) {
    return block.stage == Stage::kOther && block.purpose <= Purpose::kBatch &&
           block.dims.rank >= 2 && block.death > first.birth &&
           (first.dims.lead % block.dims.lead == 0 || first.dims.elements == block.dims.elements);
  });
  return found != latest.rend() ? &*found : nullptr;
}

// It is the first dimension of the input, or else of the first activation that is not flattened.
// But a sequence may come first in those, and never does in the result of fused attention.
void find_batch(const Pass& pass, BlockSpan all, JobFacts& facts) {
  const auto first_with = [&](uint32_t rank,
                              std::optional<Operator> made_by = {}) -> const PlannedBlock* {
    const auto found = std::ranges::find_if(pass.forward, [&](const PlannedBlock& block) {
      return block.is_activation() && block.dims.rank >= rank &&
             made_by.value_or(block.made_by) == block.made_by;
    });
    return found != pass.forward.end() ? &*found : nullptr;
  };
  const PlannedBlock* first = first_with(2);
  if (first == nullptr) {
    return;
  }
  const PlannedBlock* input = input_to(*first, all.first(pass.forward.data() - all.data()));
  const PlannedBlock* attention = first_with(4, Operator::kAttention);
  const uint64_t lead = (input != nullptr           ? input
                         : first_with(3) != nullptr ? first_with(3)
                                                    : first)
                            ->dims.lead;
  if (attention == nullptr) {
    const PlannedBlock* softmax = first_with(3, Operator::kSoftmax);
    // MultiheadAttention puts the sequence first, and unfused it shows the batch nowhere.
    facts.batch_size = softmax != nullptr && is_in_multihead_attention(*softmax->place) ? 0 : lead;
  } else if (attention->dims.lead % lead == 0) {  // it may have several windows for each sample
    facts.batch_size = lead;
  } else if (input == nullptr || (input->dims.rank == 2 ? input->dims.width : input->dims.height) ==
                                     attention->dims.lead) {
    facts.batch_size = attention->dims.lead;
    facts.is_sequence_first = input != nullptr;
  }
}

// By the optimizer that has most weights.
std::string_view main_optimizer(const Model& model) {
  std::map<std::string_view, uint64_t> bytes{{"", 0}};
  for (const auto& [path, part] : model.parts()) {
    bytes[part.optimizer] += part.optimizer.empty() ? 0 : part.weight_bytes;
  }
  return std::ranges::max_element(bytes, {}, [](const auto& one) { return one.second; })->first;
}

// One with under a fiftieth of the weights is a loss, a metric or the like.
void find_models(JobFacts& facts) {
  std::map<std::string_view, std::pair<uint64_t, bool>> models;  // their bytes, and if trained
  uint64_t all = 0;
  for (const auto& [path, part] : facts.model.parts()) {
    auto& [bytes, is_trained] = models[facts.model.outermost(part)];
    bytes += part.weight_bytes;
    is_trained |= part.gets_gradients || !part.optimizer.empty();
    all += part.weight_bytes;
  }
  for (const auto& [path, model] : models) {
    if (model.first > all / 50) {
      facts.models.push_back(path);
      if (model.second) {
        facts.trained_models.push_back(path);
      }
    }
  }
}

void look_at_layers(const Workload& workload, JobFacts& facts) {
  std::set<const Place*> places;
  std::set<int> layers;
  for (const PlannedBlock& block : workload.blocks) {
    if (!block.is_activation() || block.module->layer == kNoLayer) {
      continue;
    }
    facts.is_checkpointed |= block.stage == Stage::kRecompute ||
                             (places.insert(block.place).second && is_checkpointed(*block.place));
    if ((block.stage == Stage::kInference && facts.trains) ||
        !layers.insert(block.module->layer).second) {
      continue;
    }
    const ModelPart*& model = facts.transformers_model;
    if (layers.size() == 1) {
      model = transformers_model_of(block, facts.model);
    } else if (model != nullptr && !model->contains(*block.module)) {
      model = nullptr;
    }
  }
}

}  // namespace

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

void find_job_facts(Workload& workload, JobFacts& facts) {
  facts.optimizer = main_optimizer(facts.model);
  workload.has_adapters = std::ranges::any_of(
      facts.model.parts(), [](const auto& entry) { return is_adapter_path(entry.first); });
  // A graph with neither a backward pass nor an optimizer is inference that lacks no_grad().
  const std::vector<Pass> passes = passes_of(workload.blocks);
  facts.trains = !passes.empty() && (!passes.front().backward.empty() || !facts.optimizer.empty());
  if (facts.trains) {
    find_batch(passes.front(), workload.blocks, facts);
  }
  find_models(facts);
  look_at_layers(workload, facts);
}

}  // namespace vramtap::tools
