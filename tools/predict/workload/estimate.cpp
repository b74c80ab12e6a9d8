#include "tools/predict/workload/estimate.h"

#include <numeric>

#include "proto/ring/card.h"
#include "tools/predict/trial.h"

namespace vramtap::tools {
namespace {

// The bytes that are held after each position.
std::vector<uint64_t> levels_by_position(const Workload& workload) {
  std::vector<uint64_t> levels(static_cast<size_t>(workload.end) + 1);
  for (const PlannedBlock& block : workload.blocks) {
    levels[static_cast<size_t>(block.birth)] += block.bytes;
    if (block.death != kNever) {
      levels[static_cast<size_t>(block.death)] -= block.bytes;
    }
  }
  std::partial_sum(levels.begin(), levels.end(), levels.begin());
  return levels;
}

ReplayLog log_of(const Workload& workload) {
  ReplayLog log{.caches = workload.caches,
                .slots = workload.blocks.size(),
                .settings = workload.allocator.settings,
                .placement = {.descends = workload.allocator.addresses_descend}};
  // It stays where a position is only a last use.
  const ReplayEvent overhead{.action = Action::kOverheadSeen,
                             .size = workload.outside - kUnlistedOverhead};
  log.events.assign(static_cast<size_t>(workload.end) + 1, overhead);
  for (uint32_t slot = 0; slot < log.slots; ++slot) {
    const PlannedBlock& block = workload.blocks[slot];
    log.events[static_cast<size_t>(block.birth) + 1] = {
        .action = Action::kAllocate, .cache = block.cache, .slot = slot, .size = block.bytes};
    if (block.death != kNever) {
      log.events[static_cast<size_t>(block.death) + 1] = {.action = Action::kFree, .slot = slot};
    }
  }
  log.ranges = {{0, log.events.size()}};
  log.order = {0};
  return log;
}

}  // namespace

uint64_t requested_peak(const Workload& workload) {
  return std::ranges::max(levels_by_position(workload));
}

std::vector<uint64_t> requested_levels(const Workload& workload, size_t points) {
  const std::vector<uint64_t> all = levels_by_position(workload);
  std::vector<uint64_t> levels(std::min(points, all.size()));
  for (size_t index = 0; index < all.size(); ++index) {
    uint64_t& level = levels[index * levels.size() / all.size()];
    level = std::max(level, all[index]);
  }
  return levels;
}

// As find_least_cap() does, but in larger steps: an estimate has no use for the last byte.
ReplayedNeed replay_workload(const Workload& workload) {
  constexpr uint64_t kStepOneIn = 200;
  constexpr int kMostTrials = 100;
  const ReplayLog log = log_of(workload);
  Trial trial = try_cap(log, log.settings, CapScope::kDevice, kUnlimited);
  ReplayedNeed need{trial.allocated_peak + workload.direct, 0, 0};
  for (int count = 0; trial.fits && count < kMostTrials; ++count) {
    need.required = trial.tightest.total();
    need.work += trial.work;
    trial =
        try_cap(log, log.settings, CapScope::kDevice, need.required - need.required / kStepOneIn);
  }
  need.required = std::max(need.required, need.allocated - workload.direct + workload.outside);
  return need;
}

}  // namespace vramtap::tools
