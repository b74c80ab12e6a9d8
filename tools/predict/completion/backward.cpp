#include <deque>
#include <ranges>

#include "tools/predict/completion/completion.h"

namespace vramtap::tools {
namespace {

// What is still alive of a forward pass is taken to be saved, by its own operator or else by the
// next that makes a block of its size.
void guess_savers(BlockSpan forward, Position end) {
  std::map<uint64_t, const PlannedBlock*> next_of_size;
  const ModelPart* attention = nullptr;  // the module of the next one
  for (PlannedBlock& block : forward | std::views::reverse) {
    const bool saves_result = block.made_by == Operator::kAttention ||
                              block.made_by == Operator::kSoftmax ||
                              block.made_by == Operator::kLoss;
    if (saves_result && block.made_by != Operator::kLoss) {
      attention = block.module;
    }
    const PlannedBlock* next = std::exchange(next_of_size[block.dims.elements], &block);
    if (block.death != kNever ||
        (!block.is_activation() && block.purpose != Purpose::kWeightCopy)) {
      continue;
    }
    const Operator reader = next != nullptr ? next->made_by : Operator::kOther;
    if (!saves_result && block.module->layer == kNoLayer &&
        (reader == Operator::kLoss || reader == Operator::kCast)) {
      block.death = end;
      continue;
    }
    block.ends_in_backward = true;
    block.saved_by = saves_result                  ? block.made_by
                     : block.module == attention   ? Operator::kAttention
                     : reader == Operator::kLinear ? Operator::kOther
                                                   : reader;
    block.is_saved_for_weight =
        block.saved_by == Operator::kMultiply && next != nullptr && next->module->weight.rank == 1;
  }
  for (const auto& [input, output] : linear_calls(forward)) {
    if (input != nullptr && input->death == kNever && input->made_by != Operator::kAttention) {
      input->saved_by = Operator::kLinear;
      input->is_saved_for_weight = true;
    }
  }
}

// Walks a forward pass from its end. Each result gets a gradient, which lives until the next is
// made, and each module's weights get theirs.
class Unwinder {
 public:
  Unwinder(const Workload& workload, const PlannedBlocks& trained) : now_(workload.end + 1) {
    std::set<std::pair<const ModelPart*, uint64_t>> present;
    for (const PlannedBlock& block : workload.blocks) {
      if (block.purpose == Purpose::kGradient && block.death == kNever) {
        present.emplace(block.module, block.dims.elements);
      }
    }
    for (const PlannedBlock& weight : trained) {
      if (!present.contains({weight.module, weight.dims.elements})) {
        lack_gradient_.emplace(weight.module, weight);
      }
    }
  }

  // A checkpointed layer kept nothing, and makes its results again.
  void recompute(BlockSpan call) {
    for (const PlannedBlock& block : call) {
      if (block.is_activation() && block.made_by != Operator::kOther &&
          block.made_by != Operator::kMultiply && block.made_by != Operator::kPower) {
        recomputed_[&block] = &add(block, Stage::kRecompute);
        added_.back().saved_by = Operator::kOther;
      }
    }
  }

  void unwind(PlannedBlock& block) {
    // Statistics and the like would end a large gradient's life too early.
    constexpr uint64_t kSmallOneIn = 16;
    if (block.is_activation() && block.float_bytes != 0 &&
        (latest_ == nullptr || block.bytes >= latest_->bytes / kSmallOneIn ||
         block.dims.width == block.module->weight.width || block.made_by == Operator::kLinear)) {
      PlannedBlock& gradient = add(block, Stage::kBackward);
      release();
      latest_ = &gradient;
    }
    add_gradients(block.module);
    if (const auto copy = recomputed_.extract(&block)) {
      read_.push_back(copy.mapped());
    }
    if (block.is_saved() && block.death == kNever) {
      read_.push_back(&block);
    }
  }

  // A weight that two modules share gets a gradient from each, and then their sum.
  void add_tied_gradient(const PlannedBlock& weight, const ModelPart* module, Operator made_by) {
    tied_.push_back(&add(weight, Stage::kBackward));
    added_.back().purpose = Purpose::kWeightCopy;
    added_.back().module = module != nullptr ? module : weight.module;
    added_.back().made_by = made_by;
  }

  PlannedBlocks finish() {
    while (!lack_gradient_.empty()) {
      add_gradients(lack_gradient_.begin()->first);
    }
    read_.insert(read_.end(), tied_.begin(), tied_.end());
    release();
    return {added_.begin(), added_.end()};
  }

  [[nodiscard]] uint64_t gradient_bytes() const { return gradient_bytes_; }

  // Takes it out of the walk, so that its gradient is made last.
  std::optional<PlannedBlock> defer_weight(const Dims& dims) {
    const auto found = std::ranges::find_if(lack_gradient_, [&](const auto& entry) {
      return entry.first != nullptr && entry.first->layer == kNoLayer &&
             entry.second.dims.is_like(dims);
    });
    if (found == lack_gradient_.end()) {
      return std::nullopt;
    }
    found->second.made_by = Operator::kEmbedding;
    return lack_gradient_.emplace(nullptr, lack_gradient_.extract(found).mapped())->second;
  }

 private:
  PlannedBlock& add(const PlannedBlock& like, Stage stage) {
    PlannedBlock& block = added_.emplace_back(like.copy_for(++now_, kNever));
    block.stage = stage;
    block.ends_in_backward = true;
    return block;
  }

  void add_gradients(const ModelPart* module) {
    while (const auto weight = lack_gradient_.extract(module)) {
      PlannedBlock& gradient = add(weight.mapped(), Stage::kBackward);
      gradient.purpose = Purpose::kGradient;
      gradient.ends_in_backward = false;
      gradient_bytes_ += gradient.bytes;
    }
  }

  void release() {
    if (latest_ != nullptr) {
      latest_->death = ++now_;
    }
    for (PlannedBlock* block : std::exchange(read_, {})) {
      block->death = ++now_;
    }
  }

  Position now_;
  std::deque<PlannedBlock> added_;
  std::multimap<const ModelPart*, PlannedBlock> lack_gradient_;
  std::map<const PlannedBlock*, PlannedBlock*> recomputed_;
  PlannedBlock* latest_ = nullptr;   // the gradient that is being passed on
  std::vector<PlannedBlock*> read_;  // saved blocks that are needed until the next one is made
  std::vector<PlannedBlock*> tied_;
  uint64_t gradient_bytes_ = 0;
};

// Of what backward had made, the blocks with a weight's shape are gradients.
void end_interrupted_node(BlockSpan backward, Position end) {
  for (PlannedBlock& block : backward) {
    if (block.death != kNever || block.purpose == Purpose::kGradient ||
        block.purpose == Purpose::kFixed) {
      continue;
    }
    if (block.purpose == Purpose::kWeightCopy &&
        block.float_bytes == block.module->weight_item_bytes) {
      block.purpose = Purpose::kGradient;
    } else {
      block.drop_at(end);
    }
  }
}

}  // namespace

void complete_backward(Workload& workload, const PlannedBlocks& trained, Completion& completion) {
  const Pass pass = passes_of(workload.blocks).back();
  end_interrupted_node(pass.backward, workload.end);
  guess_savers(pass.forward, workload.end);
  Unwinder unwinder(workload, trained);

  std::optional<PlannedBlock> tied;
  for (const auto& [path, part] : workload.model().parts()) {
    tied = part.is_tied && !tied ? unwinder.defer_weight(part.weight) : tied;
  }
  std::map<const PlannedBlock*, BlockSpan> calls;  // by their last block
  for (const BlockSpan call :
       workload.facts->is_checkpointed ? layer_calls(pass.forward) : std::vector<BlockSpan>()) {
    calls[&call.back()] = call;
  }
  const auto is_done = [&](const PlannedBlock& block) {
    return !pass.backward.empty() &&
           (block.death != kNever || !block.is_saved() || block.bytes < kMiB);
  };
  bool has_reached_layers = false;
  for (PlannedBlock& block : pass.forward | std::views::reverse | std::views::drop_while(is_done)) {
    if (const auto call = calls.find(&block); call != calls.end()) {
      unwinder.recompute(call->second);
    }
    unwinder.unwind(block);
    if (tied && (block.module == workload.model().head() || block.module->layer != kNoLayer) &&
        !std::exchange(has_reached_layers, true)) {
      unwinder.add_tied_gradient(*tied, workload.model().head(), Operator::kLinear);
    }
  }
  if (tied) {
    unwinder.add_tied_gradient(*tied, nullptr, Operator::kEmbedding);
  }
  const PlannedBlocks added = unwinder.finish();
  completion.gradients = unwinder.gradient_bytes();
  for (PlannedBlock& block : pass.forward) {
    block.death = block.is_saved() && block.death == kNever ? workload.end : block.death;
  }
  workload.settle(added);
}

}  // namespace vramtap::tools
