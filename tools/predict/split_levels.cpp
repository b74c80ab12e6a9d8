#include "tools/predict/split_levels.h"

#include <algorithm>

#include "tools/load/lifetime_reader.h"

namespace vramtap::tools {

std::optional<SplitLevels> SplitLevels::read(const ProcessDevice& device, const Choice& choose) {
  // About a quarter of a second. The summary that ends a job may have to wait for this.
  constexpr uint64_t kMostEventsRead = 1'000'000;
  if (2 * device.figures.allocations() + device.figures.uses().ticks() > kMostEventsRead ||
      device.trace.summary.thinned() || device.trace.has_gap()) {
    return std::nullopt;
  }
  // At first `part` has only its change from the level before.
  std::vector<Level> levels(2);
  std::vector<std::optional<uint32_t>> births;
  uint64_t allocated = 0;
  const auto begin = [&](const Lifetime& life) {
    levels.resize(life.birth.sequence + 2);
    births.resize(life.birth.sequence);
    births.emplace_back(life.birth.stack);
    levels[life.birth.sequence].all = allocated += life.size;
  };
  const auto end = [&](const Lifetime& life) {
    allocated -= life.size;
    if (const std::optional<uint64_t> last = choose(life, births);
        last && *last + 1 < levels.size()) {
      levels[*last + 1].part += life.size;
      levels.back().part -= life.size;
    }
  };
  LifetimeReader(device.trace, device.figures,
                 {.on_birth = begin, .on_death = end, .on_survivor = end})
      .play_all();
  for (size_t index = 1; index < levels.size(); ++index) {
    levels[index].part += levels[index - 1].part;
  }
  SplitLevels split;
  split.levels_ = std::move(levels);
  return split;
}

std::optional<SplitLevels> SplitLevels::read(const ProcessDevice& device,
                                             const std::set<uint32_t>& stacks) {
  return read(device, [&](const Lifetime& life, Births /*births*/) {
    return stacks.contains(life.birth.stack) ? std::optional(life.birth.sequence - 1)
                                             : std::nullopt;
  });
}

uint64_t SplitLevels::peak_with_part_over(uint64_t divisor) const {
  uint64_t peak = 0;
  for (const Level& level : levels_) {
    const uint64_t part = std::min(level.part, level.all);
    peak = std::max(peak, level.all - part + part / divisor);
  }
  return peak;
}

}  // namespace vramtap::tools
