#include "tools/predict/changes/batch_size.h"
#include "tools/predict/completion/completion.h"

namespace vramtap::tools {
namespace {

std::vector<uint64_t> keys_of(BlockSpan blocks) {
  std::vector<uint64_t> keys;
  for (const PlannedBlock& block : blocks) {
    // A request that fails has other native frames than one that is served.
    const Place& place = *block.place;
    keys.push_back(mix(mix(place.stack.python_chain, std::hash<std::string>()(place.origin.op)),
                       std::hash<const ModelPart*>()(block.module)));
  }
  return keys;
}

// How much larger the blocks of the pass that died are, by the place that makes them.
class SizeRatios {
 public:
  void add(const PlannedBlock& earlier, const PlannedBlock& later) {
    for (const Place* place : {earlier.place, static_cast<const Place*>(nullptr)}) {
      sums_[place].first += static_cast<double>(earlier.bytes);
      sums_[place].second += static_cast<double>(later.bytes);
    }
  }
  [[nodiscard]] double of(const PlannedBlock& block) const {
    auto found = sums_.find(block.place);
    found = found != sums_.end() ? found : sums_.find(nullptr);
    return found != sums_.end() ? found->second.second / found->second.first : 1;
  }

 private:
  std::map<const Place*, std::pair<double, double>> sums_;  // null for all places together
};

// Gradients that are still there are added to, unless an optimizer has used them: then the job
// frees them before its next backward pass.
bool keeps_gradients(Workload& workload, Position backward_start) {
  Position last_step = -1;
  for (const PlannedBlock& block : workload.blocks) {
    last_step = block.stage == Stage::kOptimizer ? block.birth : last_step;
  }
  bool keeps = false;
  for (PlannedBlock& block : workload.blocks) {
    if (block.purpose == Purpose::kGradient && block.death == kNever &&
        block.birth < backward_start) {
      block.death = block.birth < last_step ? std::max(backward_start, workload.end) : kNever;
      keeps |= block.death == kNever;
    }
  }
  return keeps;
}

}  // namespace

bool complete_like_last_pass(Workload& workload) {
  const std::vector<Pass> passes = passes_of(workload.blocks);
  const Pass& earlier = passes[passes.size() - 2];
  const BlockSpan before = earlier.whole();
  const BlockSpan now = passes.back().whole();
  const auto pairs = align(keys_of(before), keys_of(now));
  if (pairs.empty() || pairs.back().second + 1 != now.size() || pairs.size() < now.size() / 2) {
    return false;
  }
  const size_t reached = pairs.back().first;
  const auto shifted = [shift = workload.end - before[reached].birth, &workload](
                           Position position) { return std::max(position + shift, workload.end); };
  const bool keeps =
      keeps_gradients(workload, passes.back().backward.empty() ? shifted(earlier.forward_end)
                                                               : passes.back().forward_end);
  // What outlived the earlier pass outlives this one, which is the last.
  const auto take_fate = [&](const PlannedBlock& from, PlannedBlock& block) {
    const bool is_added_up = from.purpose == Purpose::kGradient && keeps;
    block.purpose = is_added_up ? Purpose::kWeightCopy : from.purpose;
    block.death = is_added_up                          ? shifted(from.birth + 1)
                  : from.death <= earlier.backward_end ? shifted(from.death)
                                                       : kNever;
    block.last_use = kNever;
    block.saved_by = from.saved_by;
    block.is_saved_for_weight = from.is_saved_for_weight;
    block.ends_in_backward = from.ends_in_backward;
  };
  SizeRatios ratios;
  for (const auto& [first, second] : pairs) {
    if (before[first].purpose == Purpose::kBatch) {
      ratios.add(before[first], now[second]);
    }
    if (now[second].death == kNever) {
      take_fate(before[first], now[second]);
    }
  }
  PlannedBlocks added;
  for (const PlannedBlock& from : before.subspan(reached + 1)) {
    if (from.death != kNever || from.purpose != Purpose::kFixed) {
      PlannedBlock& block = added.emplace_back(from.moved(shifted));
      take_fate(from, block);
      block.scale(from.purpose == Purpose::kBatch ? ratios.of(from) : 1);
    }
  }
  workload.settle(added);
  return true;
}

}  // namespace vramtap::tools
