#include "tools/diagnose/finding.h"

namespace vramtap::tools {
namespace {

template <class... Kinds>
bool is_any_kind(const Finding& finding) {
  return (std::holds_alternative<Kinds>(finding) || ...);
}

// Two findings may be about the same blocks. True if `finding` says less than `other` does.
bool gives_way(const Finding& finding, const Finding& other, const ProcessDevice& device) {
  if (const auto* dead = std::get_if<DeadMemory>(&other)) {
    return is_any_kind<NoBackward, LateFree, DuplicateLoad, SecondCopy, Scratch>(finding) &&
           dead->covers(base_of(finding).place, device);
  }
  if (const auto* dead = std::get_if<DeadMemory>(&finding)) {
    return is_any_kind<Leak>(other) && dead->covers(base_of(other).place, device);
  }
  return (is_any_kind<Scratch>(finding) &&
          is_any_kind<WarmupSpike, OptimizerTemporaries, UpcastCopy>(other)) ||
         (is_any_kind<SecondCopy>(finding) && is_any_kind<DuplicateLoad>(other));
}

}  // namespace

std::vector<Finding> findings_of(const ProcessDevice& device, const Growth& growth,
                                 bool run_does_real_work) {
  std::vector<Finding> all(growth.leaks.begin(), growth.leaks.end());
  for (const AnyFinding<>& found : find_each<AnyFinding<>>(device)) {
    if (run_does_real_work || !std::holds_alternative<IdleContext>(found)) {
      std::visit([&](const auto& kind) { all.emplace_back(kind); }, found);
    }
  }
  // In order of rank, so that one that has given way displaces no other.
  for (auto next = all.begin(); next != all.end();) {
    const auto displaces = [&](const Finding& other) { return gives_way(*next, other, device); };
    next = std::ranges::any_of(all, displaces) ? all.erase(next) : std::next(next);
  }
  return all;
}

}  // namespace vramtap::tools
