#include "tools/predict/remedies/precision.h"

#include <unordered_map>

namespace vramtap::tools {
namespace {

// A trace has no data flow. An operator that keeps its input's dtype is taken to follow the latest
// block of its size, and in backward the block of its module that it is the gradient of.
class PrecisionLowerer {
 public:
  PrecisionLowerer(Workload& workload, Precision precision, PlannedBlocks& added)
      : blocks_(workload.blocks),
        has_half_weights_(precision == Precision::kHalfWeights),
        uses_autocast_(workload.uses_autocast || !has_half_weights_),
        added_(added) {
    const ModelPart* outermost = workload.facts->transformers_model;
    is_causal_ = outermost != nullptr && is_causal_model_type(outermost->type);
    for (const PlannedBlock& block : blocks_) {
      upcasts_softmax_ |= outermost != nullptr && is_in_written_norm(block);
    }
    for (const auto& [input, output] : linear_calls(blocks_)) {
      readers_[input].push_back(output);
    }
  }

  void lower() {
    for (PlannedBlock& block : blocks_) {
      const bool is_covered = has_half_weights_ || block.stage >= Stage::kForward;
      if (block.purpose != Purpose::kBatch || !is_covered) {
        continue;
      }
      if (block.float_bytes == 4 && block.stage == Stage::kBackward) {
        lower_gradient(block);
      } else if (block.float_bytes == 4) {
        lower_result(block);
      } else if (block.made_by == Operator::kConvolution && block.dims.rank == 0) {
        block.scale(0.5);
      }
      if (block.float_bytes != 0 && block.stage != Stage::kBackward) {
        latest_[block.dims.elements] = by_module_[{block.module, block.dims.elements}] =
            block.float_bytes;
        latest_of_any_size_ = block.dims.rank >= 2 ? block.float_bytes : latest_of_any_size_;
      }
    }
  }

 private:
  // Such a norm computes in float32, whatever it is given.
  static bool is_in_written_norm(const PlannedBlock& block) {
    return (block.made_by == Operator::kPower || block.made_by == Operator::kMultiply) &&
           is_norm_type(block.module->type);
  }

  [[nodiscard]] BlockSpan after(const PlannedBlock& block) const {
    return BlockSpan(blocks_).subspan(&block - blocks_.data() + 1);
  }

  [[nodiscard]] Position next_birth(const PlannedBlock& block) const {
    return after(block).empty() ? block.birth + 1 : after(block).front().birth;
  }

  // The block itself if it is the last.
  [[nodiscard]] const PlannedBlock& next_activation(const PlannedBlock& block) const {
    const BlockSpan later = after(block);
    const auto next = std::ranges::find_if(later, [](const PlannedBlock& other) {
      return other.is_activation() && other.dims.rank != 0;
    });
    return next != later.end() ? *next : block;
  }

  [[nodiscard]] bool stays_float(const PlannedBlock& block) const {
    switch (block.made_by) {
      case Operator::kCast:
        return true;
      case Operator::kSoftmax:
        return uses_autocast_ || upcasts_softmax_;
      case Operator::kNorm:
      case Operator::kPower:
        return uses_autocast_ || is_in_written_norm(block);
      case Operator::kEmbedding:
      case Operator::kGroupedLinear:
        return !has_half_weights_;
      default:
        break;
    }
    if (multiplies_matrices(block.made_by)) {
      return false;
    }
    if (has_half_weights_) {
      return (is_in_written_norm(block) && block.stage == Stage::kBackward) ||
             (uses_autocast_ && block.saved_by == Operator::kNorm);
    }
    const bool is_times_weight = block.made_by == Operator::kMultiply &&
                                 block.module->weight_item_bytes == 4 &&
                                 block.module->weight.elements == block.module->weight.lead;
    if (is_times_weight || block.saved_by == Operator::kNorm ||
        block.saved_by == Operator::kPower || block.saved_by == Operator::kGroupedLinear) {
      return true;
    }
    if (const auto own = by_module_.find({block.module, block.dims.elements});
        block.stage == Stage::kBackward && own != by_module_.end()) {
      return own->second == 4;
    }
    const auto latest = latest_.find(block.dims.elements);
    return (latest != latest_.end() ? latest->second : latest_of_any_size_) == 4;
  }

  // A cast of `block` that takes over its place in backward.
  PlannedBlock& add_cast(const PlannedBlock& block, Position at, uint8_t float_bytes) {
    PlannedBlock& cast = added_.emplace_back(block);
    cast.birth = at;
    cast.made_by = Operator::kCast;
    cast.set_float_bytes(float_bytes);
    return cast;
  }

  void lower_result(PlannedBlock& block) {
    if (block.made_by == Operator::kLoss && block.dims.rank >= 2) {
      lower_loss(block);
    } else if (!stays_float(block)) {
      block.set_float_bytes(2);
      const PlannedBlock& reader = next_activation(block);
      if (uses_autocast_ ? block.saved_by == Operator::kPower || block.saved_by == Operator::kNorm
                         : block.saved_by == Operator::kPower && is_in_written_norm(reader)) {
        upcast_for(reader, block);
      }
    } else if (multiplies_matrices(block.saved_by)) {
      cast_for_products(block);
    } else if (block.made_by == Operator::kSoftmax && block.dims.rank >= 3 &&
               next_activation(block).dims.elements != block.dims.elements) {
      add_cast(block, block.birth + kJust, 2);  // no dropout follows, so the product reads this
    }
  }

  // Each Linear casts its input for itself.
  void cast_for_products(PlannedBlock& block) {
    Position last = block.birth + kJust;
    const std::vector<const PlannedBlock*>& readers = readers_[&block];
    for (const PlannedBlock* output : readers) {
      add_cast(block, output->birth - kJust, 2).module = output->module;
      last = output->birth;
    }
    if (readers.empty()) {
      add_cast(block, last, 2);
    }
    block.drop_at(last + kJust);
  }

  // The reader saves a float32 copy. The block itself may be the residual, which lives until the
  // next one is made.
  void upcast_for(const PlannedBlock& reader, PlannedBlock& block) {
    constexpr size_t kLongestLayer = 512;
    add_cast(block, std::max(reader.birth - kJust, block.birth + kJust), 4).module = reader.module;
    const BlockSpan later = after(block).first(std::min(after(block).size(), kLongestLayer));
    const auto next = std::ranges::find_if(later, [&](const PlannedBlock& other) {
      return other.stage != block.stage ||
             (other.saved_by == block.saved_by && other.dims.elements == block.dims.elements);
    });
    block.drop_at((next != later.end() ? next->birth : reader.birth) + kJust);
  }

  // If the logits are not made float32 first, log_softmax is in bfloat16, and autocast makes
  // float32 of its result for the likelihood, which saves that.
  void lower_loss(PlannedBlock& block) {
    upcasts_loss_ = is_causal_ || upcasts_logits(*block.place);
    loss_elements_ = block.dims.elements;
    loss_gradients_ = 0;
    if (upcasts_loss_ && latest_[block.dims.elements] == 2) {
      add_cast(block, block.birth - kJust, 4).drop_at(block.birth + kJust);
    } else if (!upcasts_loss_) {
      if (uses_autocast_) {
        float_likelihood_ = added_.size();
        add_cast(block, block.birth + kJust, 4);
      }
      block.set_float_bytes(2);
    }
  }

  void lower_gradient(PlannedBlock& block) {
    if (block.dims.elements != loss_elements_ || block.module->layer != kNoLayer) {
      block.set_float_bytes(stays_float(block) ? 4 : 2);
      return;
    }
    // The likelihood's gradient comes first, and then that of log_softmax.
    const int in_float32 = upcasts_loss_ ? 2 : uses_autocast_ ? 1 : 0;
    if (++loss_gradients_ > in_float32) {
      block.set_float_bytes(2);
    } else if (loss_gradients_ == in_float32) {
      add_cast(block, next_birth(block) - 2 * kJust, 2);
      block.drop_at(next_birth(block) - kJust);
      if (const std::optional<size_t> saved = std::exchange(float_likelihood_, {})) {
        added_[*saved].death = block.birth + kJust;
      }
    }
  }

  PlannedBlocks& blocks_;
  bool has_half_weights_;
  bool uses_autocast_;
  PlannedBlocks& added_;
  bool is_causal_ = false;
  // transformers' models that write their norms out also ask for softmax in float32.
  bool upcasts_softmax_ = false;
  std::unordered_map<const PlannedBlock*, std::vector<const PlannedBlock*>> readers_;

  // The bytes of an element.
  std::unordered_map<uint64_t, uint8_t> latest_;
  std::map<std::pair<const ModelPart*, uint64_t>, uint8_t> by_module_;
  uint8_t latest_of_any_size_ = 4;

  // Of the latest loss.
  bool upcasts_loss_ = false;
  uint64_t loss_elements_ = UINT64_MAX;
  int loss_gradients_ = 0;
  std::optional<size_t> float_likelihood_;  // in `added_`
};

}  // namespace

void lower_activations(Workload& workload, Precision precision, PlannedBlocks& added) {
  PrecisionLowerer(workload, precision, added).lower();
}

bool has_float32_weights(const Workload& workload) {
  uint64_t all = 0;
  uint64_t in_float32 = 0;
  for (const auto& [path, part] : workload.model().parts()) {
    all += part.weight_bytes;
    in_float32 += part.weight_item_bytes == 4 ? part.weight_bytes : 0;
  }
  return in_float32 > all / 2;
}

}  // namespace vramtap::tools
