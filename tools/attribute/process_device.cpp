#include "tools/attribute/process_device.h"

#include <algorithm>

#include "tools/attribute/usage.h"

namespace vramtap::tools {

ProcessDevice::ProcessDevice(const Trace& of_process, const pb::DeviceSummary& of_device,
                             Places& its_places, const std::vector<Failure>& all_failures)
    : trace(of_process),
      figures(of_device),
      places(its_places),
      loops(find_loops(figures, places)),
      snapshot(&figures.at_peak()) {
  std::ranges::copy_if(all_failures, std::back_inserter(failures), [&](const Failure& failure) {
    return failure.facts->device() == figures.ordinal();
  });
  if (const Failure* latest = latest_oom(failures); latest != nullptr && latest->reached_job()) {
    oom = *latest;
    snapshot = latest->snapshot;
  }
  blocks = blocks_at(*snapshot);
}

Block ProcessDevice::block_of(const Lifetime& life) const {
  Block block = attribute(life, figures, trace.summary.phase(), places);
  const auto leak = leaking_stacks.find(life.birth.stack);
  if (leak == leaking_stacks.end() || life.died_by(leak->second.until)) {
    return block;
  }
  // The same stack may also have made what the current step needs.
  const bool is_kept_alike = block.retainer == nullptr || leak->second.retainer == nullptr ||
                             is_same_variable(*block.retainer, *leak->second.retainer);
  const bool is_nothing_else = block.category == Category::kActivations ||
                               block.category == Category::kTemporaries ||
                               block.category == Category::kOther;
  if (is_kept_alike && is_nothing_else) {
    block.category = Category::kRetained;
  }
  return block;
}

Blocks ProcessDevice::blocks_at(const pb::Snapshot& instant) const {
  Blocks all;
  all.reserve(instant.blocks_size());
  for (const pb::Block& block : instant.blocks()) {
    all.push_back(block_of(lifetime_of(block)));
  }
  if (!has_census()) {
    find_unmarked_parameters(all);
  }
  const auto failure = std::ranges::find(failures, &instant, &Failure::snapshot);
  const auto youngest =
      std::ranges::max_element(all, {}, [](const Block& block) { return block.birth.time; });
  const bool was_just_made = youngest != all.end() && youngest->birth.time == instant.time();
  judge_usage(all,
              failure != failures.end() ? failure->place
              : was_just_made           ? youngest->place
                                        : nullptr,
              trace, figures);
  return all;
}

void ProcessDevice::set_leaking_stacks(std::map<uint32_t, LeakingStack> stacks) {
  leaking_stacks = std::move(stacks);
  if (!leaking_stacks.empty()) {
    std::ranges::copy(blocks_at(*snapshot), blocks.begin());  // pointers to them stay valid
  }
}

const Failure* ProcessDevice::final_oom() const {
  return oom && !trace.has_gap() &&
                 (oom->outcome == Outcome::kFatal ||
                  oom->facts->allocations() == figures.allocations())
             ? &*oom
             : nullptr;
}

bool ProcessDevice::allocated_is_upper_bound() const {
  return std::ranges::any_of(
      figures.pools(), [&](const pb::PoolSummary& pool) { return catalog().is_opaque(pool.id()); });
}

uint64_t ProcessDevice::overhead() const {
  const uint64_t on_card = figures.reserved().current() - figures.spilled().current();
  return figures.has_footprint() ? figures.footprint().current() - on_card : 0;
}

std::vector<RegionFigures> ProcessDevice::regions() const {
  std::vector<RegionFigures> all;
  for (const pb::Region& region : trace.summary.regions()) {
    const auto found =
        std::ranges::find(region.devices(), figures.ordinal(), &pb::Region::OnDevice::device);
    const auto& own =
        found != region.devices().end() ? *found : pb::Region::OnDevice::default_instance();
    all.push_back({catalog().mark_name(region.name()), region.count(), own.peak(), own.added(),
                   own.retained()});
  }
  return all;
}

LifetimeAttributor::LifetimeAttributor(const ProcessDevice& device) : device_(device) {
  for (const Block& block : device.blocks) {
    if (block.category == Category::kParameters) {
      parameters_.emplace(block.birth.time, block.address);
    }
    if (block.usage == Usage::kDead && block.is_judged_by_rhythm) {
      dead_by_rhythm_.emplace(block.birth.time, block.address);
    }
  }
}

Block LifetimeAttributor::operator()(const Lifetime& life) const {
  Block block = device_.block_of(life);
  if (block.category == Category::kOther && parameters_.contains({life.birth.time, life.address})) {
    block.category = Category::kParameters;
  }
  block.is_judged_by_rhythm = dead_by_rhythm_.contains({life.birth.time, life.address});
  if (life.uses.unused_since &&
      (block.is_judged_by_rhythm || is_surely_dead(life, device_.trace, device_.figures))) {
    block.usage = Usage::kDead;
  }
  return block;
}

}  // namespace vramtap::tools
