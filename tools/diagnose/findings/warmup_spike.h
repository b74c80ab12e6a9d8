// Scratch memory in the first steps makes the peak. `bytes` is its height above the steady peak.
#pragma once

#include "tools/attribute/frameworks/calls.h"
#include "tools/diagnose/finding_base.h"

namespace vramtap::tools {

struct WarmupSpike : FindingBase {
  static constexpr std::string_view kName = "warmup_spike";
  static constexpr int kRank = 40;
  uint64_t steady_peak;
  bool is_algorithm_search;

  static std::optional<WarmupSpike> find(const ProcessDevice& device) {
    const std::optional<Steps> steps = device.loops.main();
    if (!steps || device.trace.lacks_start() || device.snapshot->time() > steps->warmup_end() ||
        steps->warmup_peak < steps->steady_peak + threshold::kWarmupSpike.of(steps->steady_peak)) {
      return std::nullopt;
    }
    // A first batch that happens to be the largest is no spike.
    const LargestLine scratch = largest_line(device.blocks, [&](const Block& block) {
      return block.died_by(steps->warmup_end()) && (block.category == Category::kWorkspace ||
                                                    block.place->activity.role == Role::kScratch);
    });
    const uint64_t excess = steps->warmup_peak - steps->steady_peak;
    if (scratch.blocks.empty() || scratch.total < threshold::kExplained.of(excess)) {
      return std::nullopt;
    }
    return WarmupSpike{blame(scratch, excess), steps->steady_peak,
                       scratch.place()->activity.is_probe && is_convolution(*scratch.place())};
  }
};

}  // namespace vramtap::tools
