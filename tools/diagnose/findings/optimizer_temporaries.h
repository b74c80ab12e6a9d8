// The optimizer makes temporaries for all weights at once, at the peak. `bytes` is their sum.
#pragma once

#include "tools/attribute/frameworks/calls.h"
#include "tools/diagnose/finding_base.h"

namespace vramtap::tools {

struct OptimizerTemporaries : FindingBase {
  static constexpr std::string_view kName = "optimizer_temporaries";
  static constexpr int kRank = 50;
  uint64_t allocated;
  bool can_fuse;

  static std::optional<OptimizerTemporaries> find(const ProcessDevice& device) {
    const LargestLine line = largest_line(device.blocks, [](const Block& block) {
      return block.category == Category::kTemporaries &&
             block.place->activity.role == Role::kOptimizer && is_foreach(*block.place);
    });
    const uint64_t allocated = device.snapshot->allocated();
    if (line.total < threshold::kOptimizerTemporaries.of(allocated)) {
      return std::nullopt;
    }
    return OptimizerTemporaries{blame(line, line.total), allocated,
                                can_fuse_optimizer(*line.place())};
  }
};

}  // namespace vramtap::tools
