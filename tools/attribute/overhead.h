// The calls that made CUDA take memory for itself.
#pragma once

#include <algorithm>
#include <map>

#include "tools/attribute/process_device.h"
#include "tools/attribute/sites.h"

namespace vramtap::tools {

// The calls of one kind from one line.
struct OverheadOwner {
  OverheadCause cause = OverheadCause::kCodeLoad;
  const Place* place = nullptr;
  uint64_t bytes = 0;
  uint64_t calls = 0;
  uint64_t limit = 0;  // the highest that they set
};

// Largest first.
inline std::vector<OverheadOwner> overhead_owners_of(const ProcessDevice& device) {
  std::map<std::pair<OverheadCause, std::optional<Frame>>, OverheadOwner> by_line;
  for (const pb::OverheadOwner& one : device.figures.overhead_owners()) {
    const auto cause = std::min(static_cast<OverheadCause>(one.cause()), kLastOverheadCause);
    const Place& place = device.places.at(one.stack());
    OverheadOwner& owner =
        by_line.try_emplace({cause, line_of(place.origin)}, OverheadOwner{cause, &place})
            .first->second;
    owner.bytes += one.bytes();
    owner.calls += one.calls();
    owner.limit = std::max(owner.limit, one.limit());
  }
  std::vector<OverheadOwner> owners;
  owners.reserve(by_line.size());
  for (const auto& [line, owner] : by_line) {
    owners.push_back(owner);
  }
  std::ranges::stable_sort(owners, std::greater(), &OverheadOwner::bytes);
  return owners;
}

}  // namespace vramtap::tools
