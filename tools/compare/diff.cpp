#include "tools/compare/diff.h"

#include <algorithm>
#include <stdexcept>

#include "proto/trace/phase.h"
#include "tools/attribute/frameworks/pools.h"
#include "tools/attribute/matching/sites.h"
#include "tools/load/lifetime_reader.h"

namespace vramtap::tools {
namespace {

// All that one site does in one run.
struct Usage {
  std::vector<const Block*> at_peak;
  std::map<std::string_view, uint64_t> made;  // by operator
  uint64_t alive = 0;
  uint64_t most_alive = 0;
  bool recycles = false;                                 // it frees a block and then makes another
  uint64_t steps = 0;                                    // of the run; 0 if it has no loop
  std::set<uint32_t> freed_by;                           // stacks
  std::set<std::pair<uint32_t, std::string_view>> ends;  // those stacks' line digests and operators

  [[nodiscard]] bool exists() const { return !at_peak.empty() || !made.empty(); }
};
using Usages = std::map<size_t, std::array<Usage, 2>>;

void measure_usage(const DeviceReport& device, const Blocks& blocks, const SiteNumbers& numbers,
                   size_t run, Usages& usages) {
  for (const Block& block : blocks) {
    usages[numbers.at(block.birth.stack)][run].at_peak.push_back(&block);
  }
  std::unordered_map<uint32_t, std::pair<Usage*, uint64_t*>> by_stack;
  for (const auto& [stack, number] : numbers) {
    Usage& usage = usages[number][run];
    usage.steps = device.steps ? device.steps->count() : 0;
    by_stack[stack] = {&usage, &usage.made[device.places.at(stack).origin.op]};
  }
  const auto count = [&](const Lifetime& life) {
    // A file that is still being written may have gained stacks since they were numbered.
    const auto known = by_stack.find(life.birth.stack);
    if (known == by_stack.end() || life.source == Lifetime::Source::kPoolTotal) {
      return;
    }
    const auto [usage, made] = known->second;
    if (life.death) {
      --usage->alive;
      usage->freed_by.insert(life.death->stack);
    } else {
      ++*made;
      usage->most_alive = std::max(usage->most_alive, ++usage->alive);
      usage->recycles = !usage->freed_by.empty();
    }
  };
  LifetimeReader(device.trace, device.figures,
                 {.on_birth = count, .on_death = count, .wants_uses = false})
      .play_all();
  for (auto& [number, usage] : usages) {
    for (const uint32_t stack : usage[run].freed_by) {
      const Origin& origin = device.places.at(stack).origin;
      usage[run].ends.emplace(origin.user ? origin.user->digest : 0, origin.op);
    }
  }
}

std::pair<uint64_t, std::string> size_and_shape(const Block* block) {
  return {block->requested_or_size(), shape_key(block->shape)};
}

// The blocks of `usage` that have no partner of the same size and shape in `other`, largest first.
std::vector<const Block*> blocks_only_in(const Usage& usage, const Usage& other) {
  std::map<std::pair<uint64_t, std::string>, int64_t> spare;
  for (const Block* block : other.at_peak) {
    ++spare[size_and_shape(block)];
  }
  std::vector<const Block*> blocks;
  std::ranges::copy_if(usage.at_peak, std::back_inserter(blocks),
                       [&](const Block* block) { return spare[size_and_shape(block)]-- <= 0; });
  std::ranges::stable_sort(blocks, std::greater(), size_and_shape);
  return blocks;
}

// Whether the operators that have more blocks alive in `more` also make more of them there.
bool makes_more(const Usage& more, const Usage& fewer) {
  std::map<std::string_view, int64_t> gains;
  for (const Block* block : more.at_peak) {
    ++gains[block->place->origin.op];
  }
  for (const Block* block : fewer.at_peak) {
    --gains[block->place->origin.op];
  }
  const bool by_step = more.steps != 0 && fewer.steps != 0 && (more.recycles || fewer.recycles);
  const auto pace = [&](const Usage& usage) {
    uint64_t made = 0;
    for (const auto& [op, count] : usage.made) {
      made += gains[op] > 0 ? count : 0;
    }
    return static_cast<double>(made) / static_cast<double>(by_step ? usage.steps : 1);
  };
  return pace(more) > pace(fewer);
}

enum class PeakShift : uint8_t { kNone, kWithinBackward, kToAnotherPhase };

ChangeKind change_in_count(const Usage& before, const Usage& after, PeakShift shift) {
  const bool rose = after.at_peak.size() > before.at_peak.size();
  if (!before.exists() || !after.exists()) {
    return rose ? ChangeKind::kNew : ChangeKind::kGone;
  }
  if (rose ? makes_more(after, before) : makes_more(before, after)) {
    return rose ? ChangeKind::kMoreBlocks : ChangeKind::kFewerBlocks;
  }
  const bool peak_explains = shift == PeakShift::kToAnotherPhase ||
                             (shift == PeakShift::kWithinBackward && before.ends == after.ends);
  if (peak_explains && before.most_alive == after.most_alive) {
    return ChangeKind::kPeakMoved;
  }
  return rose ? ChangeKind::kHeldLonger : ChangeKind::kFreedSooner;
}

struct Profile {
  double mean_size = 0;
  std::set<std::string_view> dtypes;
  std::set<std::vector<int64_t>> shapes;

  explicit Profile(const std::vector<const Block*>& blocks) {
    for (const Block* block : blocks) {
      mean_size += static_cast<double>(block->requested_or_size());
      if (block->shape != nullptr) {
        dtypes.insert(block->shape->dtype());
        shapes.emplace(block->shape->sizes().begin(), block->shape->sizes().end());
      }
    }
    mean_size /= static_cast<double>(blocks.size());
  }
};

void add_changes_in_profile(const Profile& before, const Profile& after,
                            std::vector<ChangeKind>& changes) {
  if (before.mean_size != after.mean_size) {
    changes.push_back(after.mean_size > before.mean_size ? ChangeKind::kLargerBlocks
                                                         : ChangeKind::kSmallerBlocks);
  }
  if (!before.shapes.empty() && !after.shapes.empty()) {
    if (before.shapes != after.shapes) {
      changes.push_back(ChangeKind::kShape);
    }
    if (before.dtypes != after.dtypes) {
      changes.push_back(ChangeKind::kDtype);
    }
  }
}

SiteBlocks blocks_at_peak(const Usage& usage, const std::vector<const Block*>& its_own) {
  SiteBlocks held{.count = usage.at_peak.size()};
  for (const Block* block : usage.at_peak) {
    held.bytes += block->size;
    held.are_alike &= size_and_shape(block) == size_and_shape(usage.at_peak.front());
  }
  if (!usage.at_peak.empty()) {
    held.example = *(its_own.empty() ? usage.at_peak : its_own).front();
  }
  return held;
}

std::optional<SiteChange> compare_site(const Usage& before, const Usage& after, PeakShift shift) {
  const std::vector<const Block*> lost = blocks_only_in(before, after);
  const std::vector<const Block*> gained = blocks_only_in(after, before);
  SiteChange site{.before = blocks_at_peak(before, lost), .after = blocks_at_peak(after, gained)};
  const std::optional<Block> shown = site.after.example ? site.after.example : site.before.example;
  if (site.delta() == 0 || !shown) {
    return std::nullopt;
  }
  site.shown = *shown;
  if (site.before.count != site.after.count) {
    site.changes.push_back(change_in_count(before, after, shift));
  }
  if (!lost.empty() && !gained.empty()) {
    add_changes_in_profile(Profile(lost), Profile(gained), site.changes);
  }
  if (site.changes.empty()) {
    site.changes.push_back(ChangeKind::kRounding);
  }
  return site;
}

std::vector<Difference> differences_between(const DeviceReport& before, const DeviceReport& after) {
  using What = Difference::What;
  std::vector<Difference> found;
  const pb::Device& earlier = before.card();
  const pb::Device& later = after.card();
  const bool are_traces = !before.trace.is_snapshot() && !after.trace.is_snapshot();
  if (are_traces && (earlier.name() != later.name() || earlier.total() != later.total())) {
    found.push_back({.what = What::kGpu});
  }
  if (are_traces && !std::ranges::equal(before.process().command(), after.process().command())) {
    found.push_back({.what = What::kCommand});
  }
  const Catalog& first = before.catalog();
  const Catalog& second = after.catalog();
  for (const std::string_view name : kPoolVariables) {
    if (first.variable(name) != second.variable(name)) {
      found.push_back({What::kSetting, name, first.variable(name), second.variable(name)});
    }
  }
  // A package that is on the stacks of only one run may well be installed for both.
  for (const auto& [name, version] : first.packages()) {
    if (const auto other = second.packages().find(name);
        other != second.packages().end() && other->second != version) {
      found.push_back({What::kPackage, name, version, other->second});
    }
  }
  return found;
}

// Null if nothing was allocated.
const pb::Block* maker_of_peak(const DeviceReport& device) {
  const auto& blocks = device.figures.at_peak().blocks();
  const auto last = std::ranges::max_element(blocks, {}, &pb::Block::born);
  return last != blocks.end() ? &*last : nullptr;
}

PeakShift shift_between(const DeviceReport& before, const DeviceReport& after,
                        const std::array<SiteNumbers, 2>& numbers) {
  if (peak_phase_of(before) != peak_phase_of(after)) {
    return PeakShift::kToAnotherPhase;
  }
  return peak_phase_of(before) == Phase::kBackward &&
                 numbers[0].at(maker_of_peak(before)->stack()) !=
                     numbers[1].at(maker_of_peak(after)->stack())
             ? PeakShift::kWithinBackward
             : PeakShift::kNone;
}

}  // namespace

std::vector<RegionChange> changed_regions(const PairDiff& pair) {
  std::map<std::string_view, RegionChange> by_name;
  for (const RegionFigures& region : pair.before.regions()) {
    by_name[region.name].before = region;
  }
  for (const RegionFigures& region : pair.after.regions()) {
    by_name[region.name].after = region;
  }
  std::vector<RegionChange> changes;
  for (const auto& [name, both] : by_name) {
    const auto figures = [](const RegionFigures& one) {
      return std::tie(one.peak, one.added, one.retained);
    };
    if (!both.before || !both.after || figures(*both.before) != figures(*both.after)) {
      changes.push_back({name, both.before, both.after});
    }
  }
  std::ranges::stable_sort(changes, std::greater(),
                           [](const RegionChange& one) { return size_of_change(one.added()); });
  return changes;
}

PairDiff compare_pair(const DeviceReport& before, const DeviceReport& after) {
  if (before.catalog().is_trimmed() || after.catalog().is_trimmed()) {
    return {before, after, differences_between(before, after)};
  }
  const std::array<SiteNumbers, 2> numbers = match_sites(before, after);
  const std::array peaks = {before.blocks_at(before.figures.at_peak()),
                            after.blocks_at(after.figures.at_peak())};
  Usages usages;
  measure_usage(before, peaks[0], numbers[0], 0, usages);
  measure_usage(after, peaks[1], numbers[1], 1, usages);
  PairDiff diff{before,
                after,
                differences_between(before, after),
                {},
                changed_retainers(peaks[0], peaks[1]),
                changed_modules(peaks[0], peaks[1])};
  const PeakShift shift = shift_between(before, after, numbers);
  for (const auto& [number, usage] : usages) {
    if (std::optional<SiteChange> site = compare_site(usage[0], usage[1], shift)) {
      diff.sites.push_back(std::move(*site));
    }
  }
  std::ranges::stable_sort(diff.sites, std::greater(), [](const SiteChange& site) {
    // Of equals, a line that only one run has is the likelier cause.
    return std::tuple(size_of_change(site.delta()), site.changes.front() <= ChangeKind::kGone,
                      site.delta());
  });
  return diff;
}

Phase peak_phase_of(const DeviceReport& device) {
  const pb::Block* last = maker_of_peak(device);
  if (last == nullptr) {
    return Phase::kUnknown;
  }
  const Place& place = device.places.at(last->stack());
  const Role role = place.activity.role;
  if (role == Role::kOptimizer || role == Role::kOptimizerState) {
    return Phase::kOptimizer;
  }
  if (place.activity.in_backward || trace::is_backward(last->born_phase())) {
    return Phase::kBackward;
  }
  if (role == Role::kModelSetUp || role == Role::kFileLoad) {
    return Phase::kSetUp;
  }
  return role == Role::kForward || place.stack.records_graph ? Phase::kForward : Phase::kUnknown;
}

ShownPairs pairs_to_show(const Diff& diff) {
  constexpr size_t kMostInFull = 4;
  ShownPairs shown{.in_full = diff.pairs.size() <= kMostInFull ? diff.pairs.size() : 1};
  for (const PairDiff& pair : diff.pairs) {
    shown.in_order.push_back(&pair);
  }
  if (shown.in_full < diff.pairs.size()) {
    std::ranges::stable_sort(shown.in_order, std::greater(), [](const PairDiff* pair) {
      return std::pair(pair->allocated() > 0, size_of_change(pair->allocated()));
    });
  }
  return shown;
}

Diff compare(const Report& before, const Report& after, std::optional<int> pid) {
  Pairing pairing = pair_up(before, after);
  const auto is_left_out = [&](const DeviceReport* device) {
    return pid && device->process().pid() != *pid;
  };
  std::erase_if(pairing.only_first, is_left_out);
  std::erase_if(pairing.only_second, is_left_out);
  Diff diff{&before, &after, {}, std::move(pairing.only_first), std::move(pairing.only_second)};
  for (const auto& [first, second] : pairing.pairs) {
    if (!is_left_out(first) || !is_left_out(second)) {
      diff.pairs.push_back(compare_pair(*first, *second));
    }
  }
  if (pid && diff.pairs.empty() && diff.only_before.empty() && diff.only_after.empty()) {
    throw std::invalid_argument("neither run has a process with --pid " + std::to_string(*pid) +
                                ". Leave it out to see them all.");
  }
  return diff;
}

}  // namespace vramtap::tools
