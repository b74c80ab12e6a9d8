// Activations are kept for a backward pass that never comes. `bytes` is their sum.
#pragma once

#include "tools/attribute/frameworks/calls.h"
#include "tools/diagnose/finding_base.h"

namespace vramtap::tools {

struct NoBackward : FindingBase {
  static constexpr std::string_view kName = "no_backward";
  static constexpr int kRank = 10;
  uint64_t allocated;

  static std::optional<NoBackward> find(const ProcessDevice& device) {
    std::set<std::vector<Frame>> trained;
    for (const uint32_t chain : device.catalog().forward_chains()) {
      trained.insert(callers_of_model(device.catalog().frames_of(chain)));
    }
    const LargestLine unused = largest_line(device.blocks, [&](const Block& block) {
      const Place& place = *block.place;
      return block.category == Category::kActivations && place.stack.records_graph &&
             place.activity.role == Role::kForward && !place.activity.in_backward &&
             !trained.contains(callers_of_model(place.stack.frames));
    });
    const pb::Summary& summary = device.trace.summary;
    // If the backward passes do not show their forward lines, any of these calls may have had one.
    if (unused.total < threshold::kNoBackward.of(device.snapshot->allocated()) ||
        (summary.phase() != 0 && trained.empty())) {
      return std::nullopt;
    }
    // A pass that was cut short might have been followed by backward.
    const bool ran_to_end = !device.oom && device.trace.exited_with_zero();
    const bool retries = std::ranges::count(summary.failures(), true, &pb::Failure::is_oom) > 1;
    if (!ran_to_end && !(device.loops.trailing && !retries) &&
        !is_named_like_evaluation(*unused.place())) {
      return std::nullopt;
    }
    return NoBackward{blame(unused, unused.total), device.snapshot->allocated()};
  }
};

}  // namespace vramtap::tools
