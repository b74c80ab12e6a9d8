// FSDP2, with each layer as a unit and the rest of the model as one more. A GPU keeps its share of
// the weights, gradients and state, and gathers a unit's weights while that runs.
#include "tools/predict/remedies/remedy.h"

namespace vramtap::tools {
namespace {

// FSDP2 gathers on one stream of its own and reduces on another, and each has its own cache.
class Sharder {
 public:
  Sharder(Workload& workload, uint64_t gpus, PlannedBlocks& added)
      : gpus_(gpus), gather_cache_(static_cast<uint16_t>(workload.caches.size())), added_(added) {
    workload.caches.push_back({.stream = UINT64_MAX - 1});
    workload.caches.push_back({.stream = UINT64_MAX - 2});
    const Position start = passes_of(workload.blocks).front().forward.front().birth;
    for (const PlannedBlock& block : workload.blocks) {
      if (block.purpose == Purpose::kWeight && block.birth < start && block.death > start) {
        weights_[block.module->layer].push_back(block);
      }
    }
  }

  void shard(const Pass& pass) {
    const std::vector<BlockSpan> forward = layer_calls(pass.forward);
    const Position start = pass.forward.front().birth;
    // What was gathered for one unit is freed only once the next one's has been copied out.
    const auto start_of = [](const std::vector<BlockSpan>& calls, size_t index,
                             Position otherwise) {
      return index < calls.size() ? calls[index].front().birth - kJust : otherwise;
    };
    gather(kNoLayer, {start - 3 * kJust, start_of(forward, 0, start)},
           {start - 2 * kJust, pass.backward_end});
    for (size_t index = 0; index < forward.size(); ++index) {
      const BlockSpan call = forward[index];
      gather(call.front().module->layer,
             {call.front().birth - 3 * kJust, start_of(forward, index + 1, call.back().birth)},
             {call.front().birth - 2 * kJust, call.back().birth + kJust});
    }
    // Backward gathers each unit while the one before it runs.
    const std::vector<BlockSpan> backward = layer_calls(pass.backward);
    Position earlier = pass.forward_end;
    for (size_t index = 0; index < backward.size(); ++index) {
      const BlockSpan call = backward[index];
      const Position begin = call.front().birth;
      gather(call.front().module->layer, {std::exchange(earlier, begin - kJust / 2), begin - kJust},
             {begin - 2 * kJust, call.back().birth + kJust / 2});
      reduce(call, call.front().module->layer, call.back().birth,
             index + 1 < backward.size() ? backward[index + 1].back().birth : pass.backward_end);
    }
    reduce(pass.backward, kNoLayer, pass.backward_end, pass.backward_end + 3 * kJust);
  }

 private:
  using Life = std::pair<Position, Position>;

  PlannedBlock& add(const PlannedBlock& like, uint64_t bytes, Life life) {
    PlannedBlock& block = added_.emplace_back(like.copy_for(life.first, life.second));
    block.bytes = plausible(bytes);
    block.stage = Stage::kOther;
    return block;
  }

  void gather(int layer, Life flat, Life unpacked) {
    uint64_t bytes = 0;
    for (const PlannedBlock& weight : weights_[layer]) {
      bytes += add(weight, weight.bytes, unpacked).bytes;
    }
    if (bytes != 0) {
      add(weights_[layer].front(), bytes, flat).cache = gather_cache_;
    }
  }

  // A unit's gradients are copied into one block, which is freed when the next unit's is made.
  void reduce(BlockSpan backward, int layer, Position at, Position next) {
    uint64_t bytes = 0;
    Position until = at + 3 * kJust;
    std::set<std::pair<const ModelPart*, uint64_t>> counted;
    const bool is_added_up =
        std::ranges::count(backward, Purpose::kGradient, &PlannedBlock::purpose) == 0;
    for (PlannedBlock& block : backward) {
      if (block.module->layer == layer && block.stage == Stage::kBackward &&
          (is_added_up ? block.purpose == Purpose::kWeightCopy &&
                             counted.emplace(block.module, block.dims.elements).second
                       : block.purpose == Purpose::kGradient)) {
        bytes += block.bytes;
        until = std::max(until, is_added_up ? 0 : block.death);
        block.death = at + 2 * kJust;
      }
    }
    if (bytes != 0) {
      add(backward.front(), bytes, {at + kJust, next + kJust / 2});
      add(backward.front(), bytes / gpus_, {at + 2.5 * kJust, until}).cache = gather_cache_ + 1;
    }
  }

  uint64_t gpus_;
  uint16_t gather_cache_;
  PlannedBlocks& added_;
  std::map<int, PlannedBlocks> weights_;  // by layer
};

}  // namespace

Obstacle ShardRemedy::obstacle(const Workload& workload) {
  const Obstacle general = obstacle_to_reading_steps(workload);
  return workload.facts->is_sharded          ? Obstacle::kInUse
         : general != Obstacle::kNone        ? general
         : workload.model().layers().empty() ? Obstacle::kNoLayers
                                             : Obstacle::kNone;
}

void ShardRemedy::apply(Workload& workload, uint64_t amount) {
  // NCCL's buffers and kernels, as measured for one rank.
  constexpr uint64_t kNcclBuffers = 388 * kMiB;
  constexpr uint64_t kNcclKernels = 106 * kMiB;
  const std::vector<Pass> passes = passes_of(workload.blocks);
  if (passes.empty()) {
    return;
  }
  PlannedBlocks added;
  Sharder sharder(workload, amount, added);
  std::ranges::for_each(passes, [&](const Pass& pass) { sharder.shard(pass); });
  for (PlannedBlock& block : workload.blocks) {
    if (block.purpose == Purpose::kWeight || block.purpose == Purpose::kState ||
        block.purpose == Purpose::kOptimizerScratch) {
      block.scale(1 / static_cast<double>(amount));
    }
  }
  // Lightning's device mesh has a communicator of its own.
  const bool has_nccl = workload.bytes_of(Purpose::kBucket) != 0;
  const uint64_t buffers =
      kNcclBuffers *
      ((has_nccl ? 0 : 1) + (workload.facts->loop == TrainingLoop::kLightning ? 1 : 0));
  workload.direct += buffers;
  workload.outside += buffers + (has_nccl ? 0 : kNcclKernels);
  remove_all(workload, Purpose::kBucket);
  workload.settle(added);
}

}  // namespace vramtap::tools
