// One line's calls made CUDA take much memory for itself. `bytes` is what is left of that at the
// footprint's peak.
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
    const uint64_t most = owners.empty() ? 0 : owners[0].bytes;
    const uint64_t at_peak = most - std::min(most, device.figures.overhead_off_peak());
    if (at_peak < threshold::kOwnedOverhead.of(footprint)) {
      return std::nullopt;
    }
    return Overhead{{at_peak, owners[0].place}, owners[0], footprint};
  }
};

}  // namespace vramtap::tools
