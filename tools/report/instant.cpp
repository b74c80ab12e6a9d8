#include "tools/report/instant.h"

#include <fmt/format.h>

#include <cmath>
#include <set>
#include <stdexcept>

#include "tools/attribute/steps.h"

namespace vramtap::tools {
namespace {

// Those of the device that has most.
std::optional<Steps> counted_steps(const Trace& trace, Places& places) {
  std::optional<Steps> most;
  for (const pb::DeviceSummary& figures : trace.summary.devices()) {
    const std::optional<Steps> steps = find_loops(figures, places).main();
    most = steps && steps->is_counted && (!most || steps->count() > most->count()) ? steps : most;
  }
  return most;
}

bool allocates_or_frees(const Event& event) {
  return event.kind == Kind::kBlockAllocate || event.kind == Kind::kBlockFree ||
         ((event.kind == Kind::kAllocate || event.kind == Kind::kFree) &&
          !event.has(flag::kBacking));
}

std::function<bool(const Event&)> is_from(std::set<uint32_t> stacks) {
  return [stacks = std::move(stacks)](const Event& event) {
    return allocates_or_frees(event) && stacks.contains(static_cast<uint32_t>(event.stack));
  };
}

LoopEvents events_of_loop(const Steps& steps, const Trace& trace) {
  // The stack whose calls the ledger has timed for this loop: see ledger::Loops::write().
  const pb::Recurrence* timed = &pb::Recurrence::default_instance();
  const pb::DeviceSummary* device = &pb::DeviceSummary::default_instance();
  const auto rank = [](const pb::Recurrence& one) {
    return std::tuple(one.last() - one.first(), !one.frees(), ~one.first());
  };
  for (const pb::DeviceSummary& figures : trace.summary.devices()) {
    for (const pb::Recurrence& one : figures.recurrences()) {
      if (one.count() == steps.count() && (timed->count() == 0 || rank(one) > rank(*timed))) {
        timed = &one;
        device = &figures;
      }
    }
  }
  std::set<uint32_t> all = {timed->stack()};
  // The timed stack, and those that allocate before it in every turn.
  std::set<uint32_t> openers = all;
  for (const pb::Recurrence& one : device->recurrences()) {
    if (one.first() < timed->last() && one.last() > timed->first()) {
      all.insert(one.stack());
      if (!one.frees() && one.first() <= timed->first() && one.count() >= timed->count()) {
        openers.insert(one.stack());
      }
    }
  }
  return {is_from({timed->stack()}), is_from(std::move(openers)), is_from(std::move(all))};
}

std::optional<MarkedSummary> summary_after_step(uint64_t number, const Trace& trace,
                                                Places& places) {
  const std::optional<Steps> steps = counted_steps(trace, places);
  if (!steps) {
    return std::nullopt;
  }
  // A long loop's entries each stand for several steps.
  const auto& entries = steps->loop->steps();
  const auto entry = std::ranges::lower_bound(entries, number, {}, &pb::Steps::last);
  if (entry == entries.end()) {
    return std::nullopt;
  }
  const pb::Steps& before =
      entry != entries.begin() ? *std::prev(entry) : pb::Steps::default_instance();
  const auto time_by = [&](const std::function<bool(const Event&)>& counts_step) {
    return time_of_step(trace, before.time(), entry->time(), number - before.last(),
                        entry->last() - before.last(), counts_step);
  };
  if (!steps->by_backward) {
    const LoopEvents loop = events_of_loop(*steps, trace);
    return summary_after_turn(trace, time_by(loop.counts_turn), loop);
  }
  bool has_changed = false;
  const auto ends_pass = [&](const Event& event) {
    // As in the ledger, a pass that changes nothing is no step.
    has_changed = event.kind != Kind::kBackwardBegin && (has_changed || allocates_or_frees(event));
    return event.kind == Kind::kBackwardEnd && has_changed;
  };
  return summary_at(trace, time_by(ends_pass));
}

std::string names_on_offer(const ChosenInstant& instant, const std::vector<const Trace*>& traces) {
  constexpr size_t kMostListed = 16;
  const bool is_mark = instant.kind == ReportedInstant::kMark;
  const std::string_view what = is_mark ? "mark" : "region";
  std::set<std::string_view> names;
  for (const Trace* trace : traces) {
    const auto list = [&](const auto& all) {
      for (const auto& one : all) {
        names.insert(trace->catalog.mark_name(one.name()));
      }
    };
    is_mark ? list(trace->summary.marks()) : list(trace->summary.regions());
  }
  if (names.contains(instant.name)) {
    return fmt::format("that {} came after the trace had reached its size limit. Raise --max-size.",
                       what);
  }
  names.erase(std::next(names.begin(), static_cast<ptrdiff_t>(std::min(names.size(), kMostListed))),
              names.end());
  return names.empty()
             ? fmt::format("this run has no {0}s. Set one with vramtap.{0}() in Python{1}.", what,
                           is_mark ? ", or vramtap_mark() in C" : "")
             : fmt::format("this run has no {0} '{1}'. Among its {0}s are: {2}.", what,
                           instant.name, fmt::join(names, ", "));
}

}  // namespace

std::optional<MarkedSummary> find_instant(const ChosenInstant& instant, const Trace& trace,
                                          Places& places) {
  switch (instant.kind) {
    case ReportedInstant::kMark:
      return summary_at(trace, Kind::kMark, instant.name);
    case ReportedInstant::kRegion:
      return summary_at(trace, Kind::kRegionBegin, instant.name);
    case ReportedInstant::kTime:
      if (!trace.has_times()) {
        throw std::invalid_argument(trace.path.string() +
                                    " has no times. Give peak, oom, exit or step:N.");
      }
      return summary_at(trace, instant.number);
    case ReportedInstant::kStep:
      return summary_after_step(instant.number, trace, places);
    default:
      return std::nullopt;
  }
}

void refuse_instant(const ChosenInstant& instant, const std::vector<const Trace*>& traces) {
  if (instant.kind == ReportedInstant::kOom) {
    throw std::invalid_argument("this run never ran out of memory. Use --at peak or --at exit.");
  }
  if (instant.kind < ReportedInstant::kTime) {
    throw std::invalid_argument(names_on_offer(instant, traces));
  }
  uint64_t longest = 0;
  uint64_t steps = 0;
  for (const Trace* trace : traces) {
    Places places(trace->catalog, {});
    const std::optional<Steps> own = counted_steps(*trace, places);
    steps = std::max(steps, own ? own->count() : 0);
    longest = std::max(longest, trace->summary.time());
  }
  throw std::invalid_argument(
      instant.kind == ReportedInstant::kTime
          ? fmt::format("this run has only {:.3f}s. Give an earlier time, or exit.",
                        std::floor(static_cast<double>(longest) / 1000) / 1000)
      : steps != 0 ? fmt::format("this run has only {} steps. Give an earlier one, or exit.", steps)
                   : "no steps were counted in this run. Give a time such as 50s, or a mark.");
}

}  // namespace vramtap::tools
