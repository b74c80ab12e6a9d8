// A process has a context on a device, and does nothing with it. `bytes` is its footprint.
#pragma once

#include "tools/diagnose/finding_base.h"

namespace vramtap::tools {

struct IdleContext : FindingBase {
  static constexpr std::string_view kName = "idle_context";
  static constexpr int kRank = 120;

  static std::optional<IdleContext> find(const ProcessDevice& device) {
    const pb::DeviceSummary& figures = device.figures;
    const uint64_t used =
        std::max({figures.allocated().peak(), figures.imported().peak(), figures.managed().peak()});
    if (used >= threshold::kIdleContext || figures.context_stack() == 0 || device.oom) {
      return std::nullopt;
    }
    return IdleContext{{figures.footprint().peak(), &device.places.at(figures.context_stack())}};
  }
};

}  // namespace vramtap::tools
