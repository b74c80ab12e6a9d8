#include "tools/predict/replay.h"

#include <algorithm>
#include <future>

#include "tools/attribute/frameworks/calls.h"
#include "tools/attribute/usage.h"
#include "tools/predict/changes/free_dead.h"
#include "tools/predict/log_recorder.h"
#include "tools/predict/trial.h"

namespace vramtap::tools {
namespace {

constexpr uint64_t kCostOfExcerpt = 250'000;  // in allocations

// The other settings that are worth a replay.
constexpr std::array<std::string_view, 6> kAlternativeSettings = {
    kExpandableSetting,      "expandable_segments:False", "max_split_size_mb:64",
    "max_split_size_mb:256", "max_split_size_mb:1024",    "roundup_power2_divisions:4"};

// A thread is worth its start only for a long log.
std::launch launch_for(const ReplayLog& log) {
  return log.events.size() >= 100'000 ? std::launch::async : std::launch::deferred;
}

// A log of only a part of a run says nothing about all of it, so `known` then stays as it is.
Required narrowed(Required known, const ReplayLog& log, const LeastCap& low, const LeastCap& high) {
  if (!log.is_whole) {
    return known;
  }
  known.least = low.is_finished ? low.bytes() : std::min(known.least, high.bytes());
  if (known.most) {
    known.most = high.bytes();
  }
  known.least = std::min(known.least, known.most.value_or(known.least));
  return known;
}

// Nothing if there was no OOM, or its room is not known.
std::optional<bool> averts_oom(const ProcessDevice& device, const OomRoom& room, ReplayLog log,
                               const AllocatorSettings& settings) {
  if (!device.oom || !room.on_card) {
    return std::nullopt;
  }
  for (ReplayEvent& event : log.events) {
    if (event.action == Action::kRefusedRequest && event.size == device.oom->facts->size()) {
      event.action = Action::kFatalRequest;  // so that the trial must serve it
    }
  }
  return try_cap(log, settings, CapScope::kDevice, *room.on_card).fits &&
         (!room.cap || try_cap(log, settings, CapScope::kPool, *room.cap).fits);
}

// Why a replay of the pool cannot be believed.
std::optional<Caveat> doubt_about(const ReplayLog& log, const Audit& audit) {
  const auto rejects = [](const SettingsChange& change) { return change.rejects == true; };
  if (log.settings.rejects || std::ranges::any_of(log.changes, rejects)) {
    return Caveat::kRejects;
  }
  if (!log.settings_are_known) {
    return Caveat::kSettingsUnknown;
  }
  return audit.is_trusted() ? std::nullopt : std::optional(Caveat::kModelDisagrees);
}

std::optional<ReplayedAllocator> allocator_of(const ReplayLog& log, const Excerpt& excerpt) {
  if (log.requests == 0 || !log.has_end ||
      std::ranges::any_of(log.caches, &CacheKey::private_pool)) {
    return std::nullopt;
  }
  ReplayedAllocator allocator{log.settings, log.settings_text, log.placement.descends, excerpt};
  for (const SettingsChange& change : log.changes) {
    change.apply_to(allocator.settings);
  }
  return allocator;
}

void describe_tightest(const ProcessDevice& device, const LeastCap& found, Need& need) {
  need.tightest = found.least.tightest;
  if (found.uncapped.held_at_last_load > found.bytes()) {
    need.safe_for_kernels = found.uncapped.held_at_last_load;
  }
  if (const std::optional<ReplayEvent>& event = found.refused; event && event->stack != 0) {
    const Place& place = device.places.at(event->stack);
    const bool is_direct = event->action == Action::kOutside;
    need.just_below = {is_direct ? 0 : event->size, &place, device.catalog().shape(event->shape)};
    if (place.activity.role == Role::kWorkspace && !is_direct && is_convolution(place)) {
      need.caveats.push_back(Caveat::kWorkspaceIsLast);
    }
  }
}

void widen_dry_range(const ReplayLog& log, const LeastCap& found, const SearchBudget& budget,
                     Need& need) {
  if (need.required.margin && need.required.most) {
    const uint64_t tenth = found.least.tightest.pool / 10;
    need.by_address = try_address_orders(log, found, budget)
                          .value_or(AddressMargins{need.by_address.reserved, {tenth, tenth}});
    // A real card loads each kernel at its first use, and the pool makes no room for one. So some
    // of the cache that the replay gave back may have to stay.
    const uint64_t given_back =
        found.uncapped.tightest.total() - std::min(found.uncapped.tightest.total(), found.bytes());
    Margin margin = need.by_address.required;
    margin.above = std::max(margin.above, std::min(given_back, tenth));
    *need.required.margin += margin;
  }
}

}  // namespace

std::pair<Required, LeastCap> required_by(const ReplayLog& log, const AllocatorSettings& settings,
                                          const Need& bounds, SearchBudget budget) {
  const LeastCap high = find_least_cap(log, settings, CapScope::kDevice, budget);
  const LeastCap low = bounds.has(Caveat::kUnmodelledPool)
                           ? find_least_cap(log, settings, CapScope::kDeviceInUse, budget)
                           : high;
  return {narrowed(bounds.required, log, low, high), high};
}

std::optional<Required> narrow_to_fit(const ProcessDevice& device, const Need& bounds,
                                      uint64_t free) {
  constexpr uint64_t kMostEvents = 1 << 20;
  Required required = bounds.required;
  if (!required.most || required.margin || bounds.card_sized || bounds.has(Caveat::kUnmapped) ||
      device.trace.summary.thinned() || device.figures.allocations() > kMostEvents / 2) {
    return std::nullopt;
  }
  ReplayLog log = record_log(device, kMostEvents);
  if (!log.is_whole || (log.requests != 0 && doubt_about(log, audit(log, device.card().total())))) {
    return std::nullopt;
  }
  required.most = 0;
  const uint64_t enough = free - std::min(free, required.enough());
  SearchBudget budget{8 * kMostEvents, {}};
  required.most = find_least_cap(log, log.settings, CapScope::kDevice, budget, enough).bytes();
  required.least = std::min(required.least, *required.most);
  return required.fits_in(free) == true ? std::optional(required) : std::nullopt;
}

Replayer::Replayer(ReplayDepth depth, size_t devices, OnTrial on_trial)
    : depth_(depth), on_trial_(std::move(on_trial)) {
  constexpr Budget kByDepth[] = {{0, 0, 0},
                                 {300'000, 1 << 20, 8'000'000},
                                 {500'000, 1 << 20, 16'000'000},
                                 {8'000'000, kMostEventsKept, kMostEventsPlayed}};
  budget_ = kByDepth[static_cast<size_t>(depth)];
  budget_.events_played /= std::clamp<size_t>(devices, 1, depth == ReplayDepth::kFit ? 8 : 64);
}

// The summary of a job that did not run out has less time, so each event counts for more.
uint64_t Replayer::haste_for(const ProcessDevice& device) const {
  return depth_ == ReplayDepth::kSummary && !device.oom ? 3 : 1;
}

std::optional<Excerpt> Replayer::spend_on(const ProcessDevice& device) {
  // Opening a trace costs as much as some thousands of its events.
  const uint64_t events = device.figures.allocations() + 4000;
  const uint64_t haste = haste_for(device);
  // An allocation with its free takes as long to read as this many uses.
  constexpr uint64_t kUsesPerAllocation = 8;
  const uint64_t uses = haste != 1 ? device.figures.uses().ticks() / kUsesPerAllocation : 0;
  const uint64_t cost = plausible(events) * haste + plausible(uses) * haste;
  if (depth_ == ReplayDepth::kNone || device.trace.lacks_events() ||
      device.figures.unmapped().peak() != 0) {
    return std::nullopt;
  }
  // Of a long run, an excerpt still gives remedies, and what other settings would do at its OOM.
  const bool is_long = cost > budget_.allocations;
  Excerpt excerpt = is_long || device.trace.summary.thinned()
                        ? excerpt_of(device.trace, device.figures)
                        : Excerpt();
  if (is_long && (excerpt.empty() || modelled_pool(device.figures) == nullptr || haste != 1 ||
                  budget_.allocations < kCostOfExcerpt)) {
    return std::nullopt;
  }
  budget_.allocations -= excerpt.empty() ? cost : std::min(cost, kCostOfExcerpt);
  return excerpt;
}

Need Replayer::narrow(const ProcessDevice& device, const Need& bounds, const OomRoom& room) {
  const std::optional<Excerpt> to_read = spend_on(device);
  if (!to_read) {
    return bounds;
  }
  const Excerpt& excerpt = *to_read;
  Need need = bounds;
  ReplayLog log =
      record_log(device, excerpt.empty() ? budget_.events_kept : kMostEventsKept, {}, excerpt);
  if (log.requests != 0) {
    need.audit = audit(log, device.card().total());
    if (const std::optional<Caveat> doubt = doubt_about(log, *need.audit)) {
      need.caveats.push_back(*doubt);
      return need;
    }
  }
  if (device.trace.lacks_start()) {  // so the audit had nothing to go by
    need.audit.reset();
  }
  need.allocator = allocator_of(log, excerpt);
  if (!log.is_whole && log.has_end) {
    if (need.allocator && room.settings_may_help) {
      try_other_settings(device, log, bounds, room, need);
    }
    return need;
  }
  need.is_replayed = true;
  std::future<LeastCap> pool_alone;
  if (depth_ == ReplayDepth::kFit && modelled_pool(device.figures) != nullptr) {
    pool_alone = std::async(launch_for(log), [&] {
      SearchBudget budget{budget_.events_played / 4, {}};
      return find_least_cap(log, log.settings, CapScope::kPool, budget);
    });
  }
  const auto [required, found] = required_by(
      log, log.settings, bounds, {budget_.events_played / 2 / haste_for(device), on_trial_});
  need.required = required;
  if (found.is_finished && log.is_whole) {
    need.allow_for_card_sized();
    describe_tightest(device, found, need);
    widen_dry_range(log, found, {budget_.events_played, on_trial_}, need);
    need.if_freed =
        depth_ != ReplayDepth::kSummary ? required_if_freed(device, log, bounds) : std::nullopt;
  } else {
    need.caveats.push_back(Caveat::kSearchCut);
  }

  for (PoolNeed& pool : need.pools) {
    if (pool.is_modelled && pool_alone.valid()) {
      const LeastCap alone = pool_alone.get();
      pool.required = narrowed(pool.required, log, alone, alone);
      pool.fails_at = alone.fails_at;
    }
  }
  if (need.audit && log.is_whole && (depth_ == ReplayDepth::kFit || room.settings_may_help)) {
    try_other_settings(device, log, bounds, room, need);
  }
  return need;
}

std::optional<Required> Replayer::required_if_freed(const ProcessDevice& device,
                                                    const ReplayLog& log, Need bounds) const {
  const uint64_t peak = device.allocated_peak();
  // A saving of under 1% is not worth reading the trace twice more.
  if (log.requests == 0 || device.oom || !is_watched_whole(device.figures) ||
      peak_if_freed(device).value_or(peak) >= peak - peak / 100) {
    return std::nullopt;
  }
  bounds.required.least = 0;
  const ReplayLog changed = record_log(device, budget_.events_kept, free_dead(device));
  const auto [required, found] =
      required_by(changed, changed.settings, bounds, {budget_.events_played / 2, on_trial_});
  return found.is_finished && changed.is_whole ? std::optional(required) : std::nullopt;
}

void Replayer::try_other_settings(const ProcessDevice& device, const ReplayLog& log,
                                  const Need& bounds, const OomRoom& room, Need& need) {
  Need known = bounds;
  known.required.least = known.least_with_any_setting;
  const SearchBudget budget{budget_.events_played / kAlternativeSettings.size(), {}};
  // The driver can refuse a request that just fits. If the replay gets past the OOM with nothing
  // changed, it cannot show that a setting helps.
  const bool repeats_oom = averts_oom(device, room, log, log.settings) == false;
  std::vector<std::future<SettingsWhatIf>> what_ifs;
  for (const std::string_view change : kAlternativeSettings) {
    const std::string text = replace_placement(log.settings_text, change);
    AllocatorSettings settings = parse_settings(text);
    settings.prefers_oldest = log.settings.prefers_oldest;
    // The allocator refuses to start with a split size below its size for large segments.
    if (settings != log.settings && settings.max_split >= settings.large_segment) {
      what_ifs.push_back(std::async(launch_for(log), [&, text, settings]() -> SettingsWhatIf {
        return {text,
                log.is_whole ? required_by(log, settings, known, budget).first : known.required,
                repeats_oom ? averts_oom(device, room, log, settings) : std::nullopt};
      }));
    }
  }
  for (std::future<SettingsWhatIf>& what_if : what_ifs) {
    need.what_ifs.push_back(what_if.get());
  }
  std::ranges::stable_sort(need.what_ifs, {}, [](const SettingsWhatIf& what_if) {
    return std::pair(what_if.averts_oom != true, what_if.bytes_for_ranking());
  });
}

}  // namespace vramtap::tools
