// Blocks of several steps stay alive until Python's cycle collector runs. `bytes` is their sum.
#pragma once

#include "tools/diagnose/finding_base.h"

namespace vramtap::tools {

struct LateFree : FindingBase {
  static constexpr std::string_view kName = "late_free";
  static constexpr int kRank = 20;
  uint64_t steps;

  static std::optional<LateFree> find(const ProcessDevice& device) {
    const std::optional<Steps> loop = device.loops.main();
    if (!loop) {
      return std::nullopt;
    }
    const LargestLine late = largest_line(device.blocks, [&](const Block& block) {
      return block.death && block.died_by(loop->end()) &&
             device.places.at(block.death->stack).stack.in_python_gc;
    });
    std::set<uint64_t> births;
    for (const Block* block : late.blocks) {
      births.insert(loop->by_backward ? block->birth.phase / 2 : loop->count_by(block->birth.time));
    }
    if (births.size() < threshold::kLateFreeSteps ||
        late.total < threshold::kLateFree.of(device.snapshot->allocated())) {
      return std::nullopt;
    }
    return LateFree{blame(late, late.total), births.size()};
  }
};

}  // namespace vramtap::tools
