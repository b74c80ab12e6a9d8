#include "tools/compare/large_run.h"

#include <algorithm>

#include "proto/ring/card.h"
#include "tools/compare/overview.h"
#include "tools/compare/whole_processes.h"
#include "tools/load/parallel.h"

namespace vramtap::tools {
namespace {

using Traces = std::set<const Trace*>;

// False if they were all whole. If true, a report of the run is no longer valid.
bool make_whole(const Traces& traces, Reading reading, Run& run) {
  bool has_changed = false;
  for (Trace& trace : run.traces) {
    if (trace.catalog.is_trimmed() && traces.contains(&trace)) {
      trace = load_again(trace, reading);
      has_changed = true;
    }
  }
  return has_changed;
}

// With no sites and no remedies.
void diagnose_only(Selection selection, ReplayDepth depth, const OnTrial& on_trial,
                   ProcessReport& process) {
  selection.at = {ReportedInstant::kOom};  // most never get there, so no sites are listed
  Replayer replayer(depth, 1, on_trial);
  complete_process(selection, true, replayer, ReplayDepth::kNone, 1, process);
}

// What it takes to read a trace's events. Opening it costs as much as some thousands of them.
uint64_t events_cost_of(const Trace& trace) {
  uint64_t events = 8000;
  for (const pb::DeviceSummary& figures : trace.summary.devices()) {
    events += figures.allocations() + figures.frees() + figures.uses().ticks();
  }
  return events;
}

uint32_t card_sized_stack_of(const DeviceReport& device) {
  const auto block =
      device.need.card_sized
          ? std::ranges::find(device.blocks, device.need.card_sized->place, &Block::place)
          : device.blocks.end();
  return block != device.blocks.end() ? block->birth.stack : 0;
}

Traces traces_of(const Report& report) {
  Traces traces;
  for (const ProcessReport& process : report.processes) {
    traces.insert(&process.trace);
  }
  return traces;
}

// If the selection leaves few processes, all of them are made whole. False if it leaves many.
bool make_few_whole(Run& run, const Survey& survey, Reading reading) {
  if (std::ranges::none_of(run.traces,
                           [](const Trace& trace) { return trace.catalog.is_trimmed(); })) {
    return true;
  }
  const Traces chosen = traces_of(build_report(run, survey.selection()));
  const bool are_few = survey.is_for_one() || chosen.size() <= kMostWholeTraces;
  if (are_few) {
    make_whole(chosen, reading, run);
  }
  return are_few;
}

// The median rank, and the one that stands out.
Traces compared_in(const Report& report) {
  Traces compared;
  for (const DeviceReport* device : median_and_outlier_in(report)) {
    compared.insert(&device->trace);
  }
  return compared;
}

// Those, and the first process with each kind of finding.
Traces quoted_in(const Report& report) {
  Traces quoted = compared_in(report);
  std::set<int> kinds;
  for (const DeviceReport* device : devices_of(report)) {
    for (const int kind : finding_kinds_of(*device)) {
      if (kinds.insert(kind).second) {
        quoted.insert(&device->trace);
      }
    }
  }
  return quoted;
}

// The most that a replay is expected to find. For a job that did not get to its end, that is what
// it held, with the request that it was refused.
uint64_t ceiling_of(const DeviceReport& device) {
  const Required& required = device.need.required;
  const Failure* oom = device.final_oom();
  const uint64_t held = std::max(device.figures.footprint().peak(),
                                 device.figures.reserved().peak() + device.overhead());
  return required.most ? required.enough()
                       : std::max(required.enough(), held + kUnlistedOverhead +
                                                         (oom != nullptr ? oom->facts->size() : 0));
}

// Replays the devices whose bounds leave something open, and keeps their needs.
class NeedSearch {
 public:
  NeedSearch(const Report& report, Survey& survey, const OnTrial& on_trial)
      : devices_(devices_of(report)), survey_(survey), on_trial_(on_trial) {}

  // Returns the trace of the neediest device that was replayed; null if there is no device.
  const Trace* run(const std::optional<Target>& target) {
    // For the replays that cannot change the verdict. It takes about a second.
    constexpr uint64_t kBudget = 500'000;
    if (devices_.empty()) {
      return nullptr;
    }
    replay(*std::ranges::max(devices_, {},
                             [](const DeviceReport* one) { return one->need.required.least; }),
           false);
    std::vector<Devices> cards = users_of_cards(devices_);
    std::ranges::stable_sort(cards, std::greater(),
                             [&](const Devices& card) { return ceiling_of_card(card); });
    const auto fails = [&](const Devices& card) {
      return target && sum_of_needs(card, need_of_).fits_in(target->free) == false;
    };
    bool has_failed = std::ranges::any_of(cards, fails);
    if (target && !has_failed) {
      settle_those_that_fit(cards, target->free);
    }
    uint64_t highest = 0;
    for (const Devices& card : cards) {
      uint64_t ceiling = ceiling_of_card(card);
      for (const DeviceReport* device : card) {
        // A replay widens the range of a dry run.
        const bool decides =
            target && !has_failed && (ceiling > target->free || device->dry != nullptr);
        if ((decides || (ceiling > highest && spent_ < kBudget)) && replay(*device, decides)) {
          ceiling = ceiling_of_card(card);
          has_failed = has_failed || fails(card);
        }
      }
      if (needs_.contains(card.front())) {
        highest = std::max(highest, sum_of_needs(card, need_of_).bytes());
      }
    }
    const auto weight = [&](const DeviceReport* one) {
      return std::pair(needs_.contains(one), need_of_(*one).bytes());
    };
    return &std::ranges::max(devices_, {}, weight)->trace;
  }

 private:
  [[nodiscard]] uint64_t ceiling_of_card(const Devices& card) const {
    uint64_t sum = 0;
    for (const DeviceReport* device : card) {
      sum += needs_.contains(device) || settled_.contains(device) ? need_of_(*device).enough()
                                                                  : ceiling_of(*device);
    }
    return sum;
  }

  // On all cores, for the devices that have a card to themselves. It stops at the first that may
  // not fit, since that one may decide the verdict alone.
  void settle_those_that_fit(const std::vector<Devices>& cards, uint64_t free) {
    Devices open;
    for (const Devices& card : cards) {
      if (card.size() == 1 && !needs_.contains(card.front()) && ceiling_of_card(card) > free) {
        open.push_back(card.front());
      }
    }
    std::vector<std::optional<Required>> found(open.size());
    for_each_in_parallel(open.size(), [&](size_t index) {
      const DeviceReport& trimmed = *open[index];
      const Trace trace = load_again(trimmed.trace, Reading::kQuick);
      Places places(trace.catalog, survey_.selection().own_packages);
      const ProcessDevice device(trace, device_in(trace.summary, trimmed.figures.ordinal()), places,
                                 failures_of(trace, places));
      found[index] = narrow_to_fit(device, trimmed.need, free);
      return found[index].has_value();
    });
    for (size_t index = 0; index < open.size(); ++index) {
      if (const std::optional<Required>& required = found[index]) {
        settled_[open[index]] = *required;
        survey_.note(*open[index], *required);
      }
    }
  }

  // If `decides` is set, a run that is too long for a report's budget gets that of `fit`. False if
  // nothing was left to do.
  bool replay(const DeviceReport& device, bool decides) {
    const bool is_new = !needs_.contains(&device);
    if (is_new) {
      replay_process(device.trace, ReplayDepth::kReport);
      spent_ += events_cost_of(device.trace);
    }
    const bool goes_on = decides && unfinished_.contains(&device.trace);
    if (goes_on) {
      replay_process(device.trace, ReplayDepth::kFit);
    }
    return is_new || goes_on;
  }

  void replay_process(const Trace& trimmed, ReplayDepth depth) {
    const Trace trace = load_again(trimmed, Reading::kQuick);
    ProcessReport process{trace};
    diagnose_only(survey_.selection(), depth, on_trial_, process);
    survey_.note(process);
    unfinished_.erase(&trimmed);
    for (const DeviceReport* device : devices_) {
      if (&device->trace == &trimmed) {
        const Need& need = same_device_in(process, *device).need;
        needs_[device] = need.required;
        if (depth != ReplayDepth::kFit &&
            ((!need.is_replayed && !need.audit) || need.has(Caveat::kSearchCut))) {
          unfinished_.insert(&trimmed);
        }
      }
    }
  }

  Devices devices_;
  Survey& survey_;
  const OnTrial& on_trial_;
  std::map<const DeviceReport*, Required> needs_;    // of those that were replayed
  std::map<const DeviceReport*, Required> settled_;  // and of those that were only shown to fit
  Traces unfinished_;
  uint64_t spent_ = 0;
  NeedOf need_of_ = [this](const DeviceReport& device) {
    if (const auto known = needs_.find(&device); known != needs_.end()) {
      return known->second;
    }
    const auto settled = settled_.find(&device);
    return settled != settled_.end() ? settled->second : device.need.required;
  };
};

}  // namespace

TraceLoader Survey::figures_loader() const {
  // Only the events show which processes have a mark, and the blocks at it have any of the stacks.
  return selection_.at.is_in_events() ? load_trace : load_trimmed;
}

TraceLoader Survey::loader(uint64_t most_events) {
  if (selection_.at.is_in_events() || is_for_one()) {
    return figures_loader();
  }
  return [this, most_events](const std::filesystem::path& file, Reading reading) {
    Trace trace = load_trace(file, reading);
    // No finding reads the events of a thinned trace.
    const bool skips_events = !trace.summary.thinned() && events_cost_of(trace) > most_events;
    if (skips_events) {
      trace.summary.set_thinned(true);
    }
    diagnose_and_note(trace);
    std::unique_lock hold(mutex_);
    if (skips_events) {
      trace.summary.set_thinned(false);
      unconfirmed_.insert(file);
    }
    std::set<uint32_t> stacks;
    for (const auto& [ordinal, found] : found_[file]) {
      stacks.insert(found.card_sized_stack);
    }
    hold.unlock();
    trim(trace, std::move(stacks));
    return trace;
  };
}

void Survey::diagnose_and_note(const Trace& trace) {
  ProcessReport process{trace};
  diagnose_only(selection_, ReplayDepth::kNone, {}, process);
  note(process);
}

bool Survey::confirm(const Report& report, const Trace& shown) {
  std::set<int> settled = {Leak::kRank};
  for (const DeviceReport* device : devices_of(report)) {
    if (&device->trace == &shown) {
      settled.merge(finding_kinds_of(*device));
    }
  }
  bool has_read = false;
  for (const DeviceReport* device : devices_of(report)) {
    if (!std::ranges::includes(settled, device->trimmed_findings) &&
        unconfirmed_.erase(device->trace.path) != 0) {
      diagnose_and_note(load_again(device->trace, Reading::kQuick));
      has_read = true;
    }
  }
  return has_read;
}

void Survey::note(const ProcessReport& process) {
  const std::lock_guard hold(mutex_);
  for (const DeviceReport& device : process.devices) {
    Found found{finding_kinds_of(device), device.need, card_sized_stack_of(device)};
    found.need.just_below.reset();
    if (found.need.card_sized) {
      found.need.card_sized->place = nullptr;
    }
    for (PoolNeed& pool : found.need.pools) {
      pool.name = *pool_names_.emplace(pool.name).first;
    }
    found_[process.trace.path][device.figures.ordinal()] = std::move(found);
  }
}

void Survey::note(const DeviceReport& device, const Required& required) {
  found_.at(device.trace.path).at(device.figures.ordinal()).need.required = required;
}

void Survey::fill_in(const Run& run, Report& report) const {
  const bool run_does_real_work = does_real_work(run);
  for (ProcessReport& process : report.processes) {
    if (!process.is_trimmed()) {
      continue;
    }
    for (DeviceReport& device : process.devices) {
      const Found& found = found_.at(process.trace.path).at(device.figures.ordinal());
      device.trimmed_findings = found.findings;
      if (!run_does_real_work) {
        device.trimmed_findings.erase(IdleContext::kRank);
      }
      device.need = found.need;
      if (device.need.card_sized) {
        device.need.card_sized->place = &device.places.at(found.card_sized_stack);
      }
    }
  }
}

Report report_to_show(Run& run, Survey& survey, Reading reading, ReplayDepth depth) {
  if (make_few_whole(run, survey, reading)) {
    return build_report(run, survey.selection(), depth);
  }
  // A job that still runs has moved on when its trace is read again, so the choice may change.
  for (ReplayDepth now = ReplayDepth::kNone;;) {
    Report report = build_report(run, survey.selection(), now);
    survey.fill_in(run, report);
    const Trace& first = first_to_show(report, {.first_failure = first_failure_in(report)});
    const bool has_changed = make_whole({&first}, reading, run) || survey.confirm(report, first) ||
                             make_whole(quoted_in(report), reading, run);
    if (!has_changed && std::exchange(now, depth) == depth) {
      return report;
    }
  }
}

Report report_to_list(Run& run, const Survey& survey, ReplayDepth depth) {
  if (make_few_whole(run, survey, Reading::kWhole)) {
    return build_report(run, survey.selection(), depth);
  }
  for (;;) {
    Report report = build_report(run, survey.selection());
    if (!make_whole(compared_in(report), Reading::kWhole, run)) {
      return report;
    }
  }
}

bool load_shown(const Diff& diff, const std::optional<GateResult>& gate, Run& earlier, Run& later) {
  Traces shown;
  const ShownPairs pairs = pairs_to_show(diff);
  for (const PairDiff* pair : std::span(pairs.in_order).first(pairs.in_full)) {
    shown.insert({&pair->before.trace, &pair->after.trace});
  }
  // A gate lists fewer failures than this, and explains the first of each kind for each command.
  constexpr size_t kMostExplained = 16;
  std::set<std::pair<Reason::Why, std::vector<std::string>>> explained;
  for (const Reason& reason : gate ? std::span(gate->reasons) : std::span<const Reason>()) {
    if (reason.outcome() == GateOutcome::kFailed && explained.size() < kMostExplained) {
      const auto& command = reason.device->process().command();
      if (explained.insert({reason.why, {command.begin(), command.end()}}).second) {
        shown.insert(&reason.device->trace);
      }
    }
  }
  const bool has_changed = make_whole(shown, Reading::kWhole, earlier);
  return make_whole(shown, Reading::kWhole, later) || has_changed;
}

Report report_to_fit(Run& run, Survey& survey, const std::optional<Target>& target,
                     const OnTrial& on_trial) {
  if (!make_few_whole(run, survey, Reading::kWhole)) {
    Report bounds = build_report(run, survey.selection());
    survey.fill_in(run, bounds);
    const Trace* neediest = NeedSearch(bounds, survey, on_trial).run(target);
    make_whole({neediest != nullptr ? neediest : &bounds.processes.front().trace}, Reading::kWhole,
               run);
  }
  Report report = build_report(run, survey.selection(), ReplayDepth::kFit, on_trial);
  survey.fill_in(run, report);
  return report;
}

std::optional<Report> neediest_alone(const Run& run, const Report& report,
                                     const Selection& selection) {
  const auto whole = std::ranges::find_if_not(report.processes, &ProcessReport::is_trimmed);
  if (whole == report.processes.end() ||
      std::ranges::none_of(report.processes, &ProcessReport::is_trimmed)) {
    return std::nullopt;
  }
  Report alone{.at = report.at,
               .complete = report.complete,
               .problems = report.problems,
               .ranks = report.ranks};
  ProcessReport& process = alone.processes.emplace_back(ProcessReport{whole->trace});
  Replayer replayer(ReplayDepth::kNone, 1, {});
  complete_process(selection, does_real_work(run), replayer, ReplayDepth::kNone, 1, process);
  process.dry = whole->dry;
  for (DeviceReport& device : process.devices) {
    const DeviceReport& replayed = same_device_in(*whole, device);
    device.need = replayed.need;
    device.margins = replayed.margins;
    device.predictor = replayed.predictor;
  }
  return alone;
}

}  // namespace vramtap::tools
