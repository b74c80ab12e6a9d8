// A fused kernel never stores the matrix of each query against each key, in forward or backward.
#include "tools/predict/remedies/remedy.h"

namespace vramtap::tools {
namespace {

bool has_same_matrices(const PlannedBlock& one, const PlannedBlock& other) {
  return one.dims.elements == other.dims.elements && one.dims.width == other.dims.width &&
         one.dims.height == other.dims.height;
}

bool can_be_fused(const Place& place) {
  return !place.origin.library || !is_transformers_model(*place.origin.library) ||
         is_in_switchable_attention(place) || is_in_math_attention(place);
}

}  // namespace

// The softmax of a product of two activations. A job that died making the product never got to it.
std::vector<const PlannedBlock*> attention_matrices(const Workload& workload) {
  constexpr uint64_t kFewestKeys = 32;
  std::vector<const PlannedBlock*> found;
  const PlannedBlock* product = nullptr;
  for (const PlannedBlock& block : workload.blocks) {
    if (!block.is_activation() || block.dims.rank < 3 || block.dims.width < kFewestKeys) {
      continue;
    }
    product = block.made_by == Operator::kMatmul ? &block : product;
    const bool is_refused =
        &block == &workload.blocks.back() && block.dims.height == block.dims.width;
    if (product != nullptr && has_same_matrices(*product, block) &&
        (block.made_by == Operator::kSoftmax || is_refused) && can_be_fused(*block.place)) {
      found.push_back(&block);
    }
  }
  return found;
}

Obstacle EfficientAttentionRemedy::obstacle(const Workload& workload) {
  return !attention_matrices(workload).empty() ? Obstacle::kNone
         : std::ranges::count(workload.blocks, Operator::kAttention, &PlannedBlock::made_by) != 0
             ? Obstacle::kInUse
             : Obstacle::kNothingToChange;
}

void EfficientAttentionRemedy::apply(Workload& workload, uint64_t /*amount*/) {
  std::set<std::tuple<uint64_t, uint64_t, uint64_t>> shapes;
  std::set<std::string_view> modules;
  for (const PlannedBlock* matrix : attention_matrices(workload)) {
    shapes.emplace(matrix->dims.elements, matrix->dims.height, matrix->dims.width);
    modules.insert(matrix->module->path);
  }
  uint8_t input_bytes = 4;
  std::map<const Place*, bool> is_math;
  for (PlannedBlock& block : workload.blocks) {
    input_bytes =
        block.is_activation() && block.made_by == Operator::kLinear && block.float_bytes != 0
            ? block.float_bytes
            : input_bytes;
    // Its dropout or softmax may be a module.
    if (block.purpose != Purpose::kBatch || block.made_by == Operator::kLinear ||
        (!modules.contains(block.module->path) && !modules.contains(block.module->parent()))) {
      continue;
    }
    if (shapes.contains({block.dims.elements, block.dims.height, block.dims.width})) {
      if (block.made_by != Operator::kSoftmax || !block.is_activation()) {
        block.bytes = 0;
        continue;
      }
      // One number is kept for each query.
      block.scale(1 / static_cast<double>(block.dims.width));
      block.dims = {};
      block.made_by = Operator::kAttention;
      block.saved_by = block.is_saved() ? Operator::kAttention : Operator::kNone;
      continue;
    }
    // The fallback works in float32, whatever it is given.
    const auto [entry, is_new] = is_math.try_emplace(block.place);
    entry->second = is_new ? is_in_math_attention(*block.place) : entry->second;
    if (entry->second || (block.made_by == Operator::kMatmul && block.stage == Stage::kBackward)) {
      block.set_float_bytes(std::min(block.float_bytes, input_bytes));
    }
  }
  workload.settle();
}

}  // namespace vramtap::tools
