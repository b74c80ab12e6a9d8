// One line's calls made CUDA take much memory for itself. `bytes` is how much.
#pragma once

#include "tools/attribute/overhead.h"
#include "tools/diagnose/finding_base.h"

namespace vramtap::tools {

struct Overhead : FindingBase {
  static constexpr std::string_view kName = "overhead";
  static constexpr int kRank = 8;
  OverheadOwner owner;
  uint64_t footprint;

  static std::optional<Overhead> find(const ProcessDevice& device) {
    const std::vector<OverheadOwner> owners = overhead_owners_of(device);
    const uint64_t footprint = device.figures.footprint().peak();
    if (owners.empty() || owners[0].bytes < threshold::kOwnedOverhead.of(footprint)) {
      return std::nullopt;
    }
    return Overhead{{owners[0].bytes, owners[0].place}, owners[0], footprint};
  }
};

}  // namespace vramtap::tools
