// Freed blocks pile up while they wait for another stream. `bytes` is the most that waited.
#pragma once

#include "tools/diagnose/finding_base.h"

namespace vramtap::tools {

struct PendingFrees : FindingBase {
  static constexpr std::string_view kName = "pending_frees";
  static constexpr int kRank = 90;

  static std::optional<PendingFrees> find(const ProcessDevice& device) {
    const pb::Block& block = device.figures.most_pending();
    for (const pb::PoolSummary& pool : device.figures.pools()) {
      if (pool.pending().peak() >= std::max(threshold::kPendingFrees.of(pool.reserved().peak()),
                                            threshold::kPendingBlocks * block.size())) {
        return PendingFrees{blame(block, pool.pending().peak(), device)};
      }
    }
    return std::nullopt;
  }
};

}  // namespace vramtap::tools
