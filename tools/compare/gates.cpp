#include "tools/compare/gates.h"

#include <algorithm>
#include <stdexcept>

#include "proto/trace/size.h"

namespace vramtap::tools {
namespace {

using Why = Reason::Why;
__extension__ using Wide = unsigned __int128;

// Adds whatever is missing from the run, and how its processes ended.
void judge_completeness(const Report& report, std::string_view run, Why if_oom, GateResult& gate) {
  for (const std::string& problem : report.problems) {
    gate.add({.why = Why::kUnreadable, .run = run, .problem = problem});
  }
  if (!report.ranks.missing.empty()) {
    gate.add({.why = Why::kMissingRanks, .run = run, .ranks = &report.ranks});
  }
  bool has_activity = false;
  for (const ProcessReport& process : report.processes) {
    if (process.dry) {
      gate.add({.why = process.dry->stop ? Why::kDryAndStopped : Why::kDry,
                .run = run,
                .trace = &process.trace});
    }
    const bool has_guessed = process.dry && process.dry->certain_peak;
    bool had_oom = false;
    for (const DeviceReport& device : process.devices) {
      if (device.died_of_oom()) {
        const bool is_guessed = if_oom == Why::kFatalOom && has_guessed;
        gate.add({.why = is_guessed ? Why::kGuessedOom : if_oom, .run = run, .device = &device});
        had_oom = true;
      }
      has_activity |= had_oom || device.allocated_peak() != 0;
    }
    if (!process.trace.is_complete()) {
      gate.add({.why = Why::kIncomplete, .run = run, .trace = &process.trace});
    } else if (!had_oom && process.trace.ended_badly()) {
      gate.add({.why = process.dry ? Why::kDryRunFailed : Why::kEndedBadly,
                .run = run,
                .trace = &process.trace});
    }
  }
  if (!has_activity && report.complete) {
    gate.add({.why = Why::kNoAllocation, .run = run});
  }
}

bool is_in_range(uint64_t limit, uint64_t bytes, const Margin& margin) {
  return margin.lowest(bytes) <= limit && limit < margin.highest(bytes).value_or(UINT64_MAX);
}

// Two dry runs for one card make the same estimates and leave out the same things, so those cancel.
Margin margin_of_gain(const DeviceReport* before, const DeviceReport& after) {
  Margin margin = after.margins.allocated;
  if (before == nullptr || before->dry == nullptr) {
    return margin;
  }
  const bool are_alike =
      after.dry != nullptr && before->dry->card == after.dry->card &&
      before->dry->unmodelled == after.dry->unmodelled &&
      before->dry->certain_peak.has_value() == after.dry->certain_peak.has_value();
  margin += {.below = before->margins.allocated.above, .above = before->margins.allocated.below};
  margin = are_alike ? Margin{} : margin;
  // The phases that only the earlier run got to may be those that have grown.
  if (after.dry != nullptr && after.dry->stop && !before->dry->stop && !before->died_of_oom()) {
    margin.above = kUnknownMargin;
  }
  return margin;
}

// `before` is null for a device that only the later run has.
void judge_gain(const DeviceReport* before, const DeviceReport& after, uint64_t limit,
                GateResult& gate) {
  const uint64_t earlier = before != nullptr ? before->allocated_peak() : 0;
  const uint64_t peak = after.allocated_peak();
  const Margin margin = margin_of_gain(before, after);
  if (after.allocated_is_upper_bound()) {
    gate.add({.why = Why::kUpperBound, .run = "later", .device = &after});
  } else if (const uint64_t most = earlier + std::min(limit, UINT64_MAX - earlier);
             is_in_range(most, peak, margin)) {
    gate.add({.why = Why::kInRange,
              .device = &after,
              .figure = "allocated",
              .bytes = peak,
              .limit = most,
              .margin = margin});
  } else if (peak > earlier && !after.trace.may_have_wrong_peaks()) {
    gate.add({.why = peak - earlier > limit ? Why::kGrewAbove : Why::kGrewWithin,
              .device = &after,
              .bytes = peak - earlier,
              .limit = limit});
  }
}

void judge_peak(const DeviceReport& device, std::string_view name, const pb::Figure& figure,
                const Margin& margin, std::optional<uint64_t> limit, GateResult& gate) {
  if (limit) {
    const bool is_bound = name == "allocated" && device.allocated_is_upper_bound();
    const Why why = name == "footprint" && !device.figures.has_footprint() ? Why::kNoFootprint
                    : is_in_range(*limit, figure.peak(), margin)           ? Why::kInRange
                    : figure.peak() <= *limit                              ? Why::kWithin
                    : is_bound                                             ? Why::kUpperBound
                                                                           : Why::kAbove;
    gate.add({.why = why,
              .device = &device,
              .figure = name,
              .bytes = figure.peak(),
              .limit = *limit,
              .margin = margin});
  }
}

Why judge_growth(const DeviceReport& device) {
  const uint64_t steps = device.figures.backward_loop().count();
  return !device.growth.leaks.empty()                                 ? Why::kKeepsGrowing
         : device.allocated_is_upper_bound()                          ? Why::kUpperBound
         : steps != 0 && steps < kWarmUpSteps + kFewestStepsForGrowth ? Why::kTooFewSteps
         : device.growth.doubt                                        ? Why::kMayGrow
         : device.growth.has_loop                                     ? Why::kSteady
                                                                      : Why::kNoLoop;
}

}  // namespace

uint64_t AllowedGain::bytes_for(uint64_t peak) const {
  return out_of ? static_cast<uint64_t>(std::min<Wide>(Wide{peak} * amount / *out_of, UINT64_MAX))
                : amount;
}

AllowedGain parse_allowed_gain(std::string_view text) {
  if (!text.ends_with('%')) {
    return {.amount = parse_size(text)};
  }
  constexpr size_t kMostDigits = 15;
  std::string digits(text.substr(0, text.find_last_not_of(' ', text.size() - 2) + 1));
  uint64_t out_of = 100;
  if (const size_t point = digits.find('.'); point != std::string::npos) {
    digits.erase(point, 1);
    for (size_t place = point; place < digits.size(); ++place) {
      out_of *= 10;
    }
  }
  if (digits.empty() || digits.size() > kMostDigits ||
      digits.find_first_not_of("0123456789") != std::string::npos) {
    throw std::invalid_argument("'" + std::string(text) +
                                "' is not a percentage: write one such as 5% or 0.5%.");
  }
  return {.amount = std::stoull(digits), .out_of = out_of};
}

GateResult judge(const Diff& diff, const AllowedGain& allowed) {
  GateResult gate;
  judge_completeness(*diff.before, "earlier", Why::kEarlierOom, gate);
  judge_completeness(*diff.after, "later", Why::kFatalOom, gate);
  uint64_t highest = 0;
  for (const DeviceReport* device : devices_of(*diff.before)) {
    highest = std::max(highest, device->allocated_peak());
  }
  for (const PairDiff& pair : diff.pairs) {
    const uint64_t before = pair.before.allocated_peak();
    if (pair.before.allocated_is_upper_bound()) {
      gate.add({.why = Why::kUpperBound, .run = "earlier", .device = &pair.before});
    } else if (pair.before.trace.is_complete() && highest != 0) {
      judge_gain(&pair.before, pair.after, allowed.bytes_for(before), gate);
    }
  }
  // If the earlier run is not all there, the partner may be in the part that is missing.
  if (diff.before->is_all_there() && highest != 0) {
    for (const DeviceReport* device : diff.only_after) {
      judge_gain(nullptr, *device, allowed.bytes_for(highest), gate);
    }
  }
  return gate;
}

GateResult judge(const Report& report, const Limits& limits) {
  GateResult gate;
  judge_completeness(report, "", Why::kFatalOom, gate);
  for (const DeviceReport* device : devices_of(report)) {
    // A trace that ends early did reach its peaks. After a gap, they may be wrong.
    if (device->trace.may_have_wrong_peaks()) {
      continue;
    }
    judge_peak(*device, "allocated", device->figures.allocated(), device->margins.allocated,
               limits.allocated, gate);
    judge_peak(*device, "reserved", device->figures.reserved(), device->margins.reserved,
               limits.reserved, gate);
    judge_peak(*device, "footprint", device->figures.footprint(), device->margins.footprint,
               limits.footprint, gate);
    if (limits.no_growth && !device->died_of_oom()) {
      gate.add({.why = judge_growth(*device), .device = device});
    }
  }
  if (!limits.allocated && !limits.reserved && !limits.footprint && !limits.no_growth) {
    gate.add({.why = Why::kNoLimit});
  }
  return gate;
}

}  // namespace vramtap::tools
