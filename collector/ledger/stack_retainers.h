// What keeps each stack's blocks. It stands for the blocks that no census saw, and names a leak's
// retainer after the job has tidied up.
#pragma once

#include <map>
#include <span>

#include "collector/ledger/lazy_snapshot.h"

namespace vramtap::ledger {

class StackRetainers {
 public:
  // Blocks are weighed by size and age, so that what leaked outweighs what the current step holds.
  void add_census(std::span<const LiveMemory* const> live, uint64_t time) {
    std::map<std::pair<StackId, uint32_t>, Tally> tallies;
    for (const LiveMemory* block : live) {
      if (block->retainer != 0 && block->is_allocated()) {
        Tally& tally = tallies[{block->event.stack, block->retainer}];
        tally.retainer = block->retainer;
        tally.bytes += block->event.size;
        tally.weight += static_cast<double>(block->event.size) *
                        (static_cast<double>(time - block->event.time) + 1);
      }
    }
    for (const auto& [key, tally] : tallies) {
      if (best_.size() < kMostStacks || best_.contains(key.first)) {
        Tally& best = best_[key.first];
        best = tally.weight > best.weight ? tally : best;
      }
    }
  }

  void write(pb::DeviceSummary& out) const {
    for (const auto& [stack, tally] : best_) {
      pb::StackRetainer& added = *out.add_stack_retainers();
      added.set_stack(static_cast<uint32_t>(stack));
      added.set_retainer(tally.retainer);
      added.set_bytes(tally.bytes);
    }
  }

 private:
  static constexpr size_t kMostStacks = size_t{1} << 14;
  struct Tally {
    uint32_t retainer = 0;
    uint64_t bytes = 0;
    double weight = 0;
  };
  std::map<StackId, Tally> best_;
};

}  // namespace vramtap::ledger
