#include "tools/report/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <stdexcept>

#include "tools/diagnose/large_variables.h"
#include "tools/predict/changes/free_dead.h"

namespace vramtap::tools {
namespace {

bool is_chosen(const pb::Process& process, const Selection& selection) {
  return (!selection.pid || process.pid() == *selection.pid) &&
         (!selection.rank || (process.has_rank() && process.rank() == *selection.rank));
}

bool is_chosen(const pb::Device& device, const Selection& selection) {
  if (!selection.device) {
    return true;
  }
  const std::string& wanted = *selection.device;
  if (wanted.size() <= 3 && wanted.find_first_not_of("0123456789") == std::string::npos) {
    // A snapshot has only CUDA's number.
    return device.has_index() ? std::to_string(device.index()) == wanted
                              : device.uuid().empty() && std::to_string(device.ordinal()) == wanted;
  }
  return device.uuid().starts_with(wanted) || device.uuid().starts_with("GPU-" + wanted);
}

// In the order of nvidia-smi's numbers.
std::vector<const pb::DeviceSummary*> chosen_devices(const Trace& trace,
                                                     const Selection& selection) {
  std::vector<const pb::DeviceSummary*> chosen;
  for (const pb::DeviceSummary& figures : trace.summary.devices()) {
    if (is_chosen(trace.catalog.device(figures.ordinal()), selection)) {
      chosen.push_back(&figures);
    }
  }
  std::ranges::stable_sort(chosen, {}, [&](const pb::DeviceSummary* figures) {
    return trace.catalog.device(figures->ordinal()).index();
  });
  return chosen;
}

const pb::Snapshot* snapshot_at(ReportedInstant at, const DeviceReport& device,
                                const std::optional<MarkedSummary>& marked) {
  const Failure* oom = latest_oom(device.failures);
  switch (at) {
    case ReportedInstant::kPeak:
      return &device.figures.at_peak();
    case ReportedInstant::kExit:
      return &device.figures.at_end();
    case ReportedInstant::kOom:
      return oom != nullptr ? oom->snapshot : nullptr;
    default:  // a device that was first used after the mark has an empty snapshot
      return marked ? &device_in(marked->summary, device.figures.ordinal()).at_mark() : nullptr;
  }
}

void list_sites(ReportedInstant at, const std::optional<MarkedSummary>& marked,
                DeviceReport& device) {
  device.chosen = snapshot_at(at, device, marked);
  if (device.chosen == nullptr) {
    return;
  }
  Blocks blocks = device.blocks_at(*device.chosen);
  device.sites = sites_of(*device.chosen, blocks, device.catalog());
  device.categories = add_up(blocks);
  device.retainers = kept_groups(blocks, GroupBy::kPath);
  device.modules = module_groups(blocks);
  device.large_variables = large_variables(blocks, Category::kKvCache);
  device.usage = usage_sums(blocks);
  device.unused = unused_groups(blocks, device.places);
  device.jitted_call = jitted_call_at(blocks, device.figures);
  if (at == ReportedInstant::kRegion && marked) {
    const auto added = std::ranges::stable_partition(
        blocks, [&](const Block& block) { return block.birth.time < marked->since; });
    device.earlier_sites =
        sites_of(*device.chosen, {blocks.begin(), added.begin()}, device.catalog());
    device.added_sites = sites_of(*device.chosen, {added.begin(), added.end()}, device.catalog());
  }
}

void find_steps_and_growth(DeviceReport& device) {
  if (const std::optional<Steps> steps = device.loops.main(); steps && steps->is_counted) {
    device.steps = steps;
  }
  if (!device.trace.lacks_events()) {
    device.growth = find_growth(device);
  }
}

void diagnose(bool run_does_real_work, Replayer& replayer, DeviceReport& device) {
  const std::optional<Margin> margin =
      device.dry != nullptr ? std::optional(device.dry->margins.required) : std::nullopt;
  if (device.trace.lacks_events()) {
    device.need = bound_need(device, {.margin = margin});
    return;
  }
  device.peak_if_freed = peak_if_freed(device);
  device.overhead_owners = overhead_owners_of(device);
  device.findings = findings_of(device, device.growth, run_does_real_work);
  const Need bounds = bound_need(device, {.leaks = !device.growth.leaks.empty(),
                                          .preallocates = Preallocation::find(device).has_value(),
                                          .margin = margin});
  device.set_leaking_stacks(leaking_stacks_of(device.growth));
  if (!device.oom) {
    device.need = replayer.narrow(device, bounds, {});
    return;
  }
  const CardAccount account = account_at(*device.oom, device);
  device.need = replayer.narrow(device, bounds, room_for_replay(account));
  device.verdict =
      find_verdict({device, *device.oom, account}, device.growth, device.need.what_ifs);
  if (std::holds_alternative<GrewUntilOom>(device.verdict->causes.front().kind)) {
    device.findings.erase(device.findings.begin());
  }
  // A cause that names a retainer has said what to let go of.
  if (const auto* retained = std::get_if<Retained>(&device.verdict->causes.front().kind)) {
    std::erase_if(device.findings, [&](const Finding& finding) {
      const auto* dead = std::get_if<DeadMemory>(&finding);
      return dead != nullptr && dead->known_as.empty() && dead->retainer != nullptr &&
             model_of(*dead->retainer) == model_of(*retained->kept.main);
    });
  }
}

// Remedies cure a job that is simply too large, and not one that a leak or a neighbour stopped.
bool is_too_large(const Verdict& verdict) {
  const auto& cause = verdict.causes.front().kind;
  return std::holds_alternative<Capacity>(cause) || std::holds_alternative<PoolLimit>(cause) ||
         std::holds_alternative<Oversized>(cause) || std::holds_alternative<Fragmentation>(cause);
}

void find_remedies(ReplayDepth depth, size_t devices, DeviceReport& device) {
  if (device.catalog().is_trimmed() || device.trace.is_snapshot()) {  // remedies need shapes
    return;
  }
  const bool ran_out = device.final_oom() != nullptr && device.verdict;
  const bool is_asked = depth == ReplayDepth::kFit ||
                        (ran_out ? is_too_large(*device.verdict) : depth == ReplayDepth::kReport);
  if (!is_asked) {
    return;
  }
  const RemedyBudget budget = remedy_budget(depth, devices);
  device.predictor =
      Predictor::of(device, device.need, device.findings,
                    device.dry != nullptr ? device.dry->margins.required : Margin{}, budget.blocks);
  if (!device.predictor) {
    return;
  }
  uint64_t room = device.card().total();
  if (ran_out) {
    const OomRoom had = room_for_replay(device.verdict->account);
    room = std::min({room != 0 ? room : kUnlimited, had.on_card.value_or(room),
                     had.cap.value_or(kUnlimited) + device.predictor->workload().outside});
    if (const std::optional<Completion>& completion = device.predictor->completion();
        completion && completion->is_whole) {
      Required& required = device.need.required;
      required.completed = std::max(required.least, device.predictor->plain().required.bytes());
    }
  }
  device.remedies.room = room;
  device.remedies.is_needed = ran_out;
  if (depth != ReplayDepth::kFit) {  // fit ranks them for the card that it is given
    device.remedies = rank_remedies(*device.predictor, room, ran_out, budget.events);
  }
  if (ran_out) {
    device.verdict->has_remedies = device.remedies.has_cure();
    for (OomCause& cause : device.verdict->causes) {
      if (cause.saving_setting &&
          device.need.required.fails_later_with(cause.saving_setting->required, room)) {
        cause.saving_setting.reset();
      }
    }
  }
}

void find_margins(DryRun& dry, DeviceReport& device) {
  constexpr std::string_view kAddresses = "the order of addresses";
  const AddressMargins& by_address = device.need.by_address;
  device.margins = dry.margins;
  device.margins.reserved += by_address.reserved;
  device.margins.footprint += by_address.reserved;
  if (dry.certain_peak) {
    // That peak is of all devices together.
    const uint64_t floor = device.trace.summary.devices_size() == 1 ? *dry.certain_peak : 0;
    const auto reach_floor = [&](uint64_t bytes, Margin& margin) {
      margin.below = std::max(margin.below, bytes - std::min(bytes, floor));
    };
    reach_floor(device.allocated_peak(), device.margins.allocated);
    reach_floor(device.figures.reserved().peak(), device.margins.reserved);
    reach_floor(device.figures.footprint().peak(), device.margins.footprint);
    if (Required& required = device.need.required; required.margin) {
      reach_floor(required.least, *required.margin);
    }
  }
  if ((!by_address.reserved.is_zero() || !by_address.required.is_zero()) &&
      std::ranges::count(dry.estimated, kAddresses) == 0) {
    dry.estimated.push_back(kAddresses);
  }
}

void report_process(const Selection& selection, bool run_does_real_work, Replayer& replayer,
                    ProcessReport& process) {
  const Trace& trace = process.trace;
  process.places = std::make_unique<Places>(trace.catalog, selection.own_packages);
  process.dry = dry_run_of(trace.catalog, *process.places);
  process.at_mark = find_instant(selection.at, trace, *process.places);
  process.failures = failures_of(trace, *process.places);
  std::erase_if(process.failures, [&](const Failure& failure) {
    return !is_chosen(trace.catalog.device(failure.facts->device()), selection);
  });
  for (const pb::DeviceSummary* figures : chosen_devices(trace, selection)) {
    DeviceReport& device =
        process.devices.emplace_back(trace, *figures, *process.places, process.failures);
    device.dry = process.dry ? &*process.dry : nullptr;
    if (!process.is_trimmed()) {
      find_steps_and_growth(device);
      if (selection.wants_diagnosis) {
        diagnose(run_does_real_work, replayer, device);
      } else {
        device.set_leaking_stacks(leaking_stacks_of(device.growth));  // categories need them
      }
    } else if (device.oom && !trace.lacks_events()) {
      device.verdict = Verdict{.failure = *device.oom};
    }
    list_sites(selection.at.kind, process.at_mark, device);
    if (process.dry) {
      find_margins(*process.dry, device);
    }
  }
}

[[noreturn]] void refuse_selection(const Run& run, const Selection& selection) {
  constexpr size_t kMostListed = 16;
  std::string message = "nothing in this run matches";
  message += selection.rank ? fmt::format(" --rank {}", *selection.rank) : "";
  message += selection.pid ? fmt::format(" --pid {}", *selection.pid) : "";
  message += (selection.device ? " --device " + *selection.device : "") + ". It has:";
  for (size_t index = 0; index < run.traces.size() && index < kMostListed; ++index) {
    const Trace& trace = run.traces[index];
    const pb::Process& process = trace.process();
    message += fmt::format(" pid {}", process.pid());
    message += process.has_rank() ? fmt::format(" (rank {})", process.rank()) : "";
    for (const pb::DeviceSummary& figures : trace.summary.devices()) {
      const pb::Device& device = trace.catalog.device(figures.ordinal());
      message +=
          " on device " + (device.has_index() ? std::to_string(device.index()) : device.uuid());
    }
    message += index + 1 < run.traces.size() ? ";" : ".";
  }
  throw std::invalid_argument(message + (run.traces.size() > kMostListed ? " and more." : ""));
}

}  // namespace

Devices devices_of(const Report& report) {
  Devices devices;
  for (const ProcessReport& process : report.processes) {
    for (const DeviceReport& device : process.devices) {
      devices.push_back(&device);
    }
  }
  return devices;
}

void complete_process(const Selection& selection, bool run_does_real_work, Replayer& replayer,
                      ReplayDepth depth, size_t devices, ProcessReport& process) {
  report_process(selection, run_does_real_work, replayer, process);
  for (DeviceReport& device : process.devices) {
    find_remedies(depth, devices, device);
  }
}

Report build_report(const Run& run, const Selection& selection, ReplayDepth depth,
                    const OnTrial& on_trial) {
  std::vector<const Trace*> chosen;
  size_t devices = 0;
  for (const Trace& trace : run.traces) {
    if (is_chosen(trace.process(), selection)) {
      chosen.push_back(&trace);
      devices += trace.catalog.is_trimmed() ? 0 : chosen_devices(trace, selection).size();
    }
  }
  Report report{selection.at, run.problems.empty(), run.problems, count_ranks(chosen)};
  if (selection.rank || selection.pid || run.may_lack_ranks) {
    report.ranks.missing.clear();
  }

  // The need is what a dry run is for, and no real job is waiting for its summary.
  const auto is_dry = [](const Trace* trace) { return !dry_card_of(trace->process()).empty(); };
  const bool can_wait = depth == ReplayDepth::kSummary && std::ranges::any_of(chosen, is_dry);
  Replayer replayer(can_wait ? ReplayDepth::kReport : depth, devices, on_trial);
  const bool run_does_real_work = does_real_work(run);
  bool has_instant =
      selection.at.kind == ReportedInstant::kPeak || selection.at.kind == ReportedInstant::kExit;
  for (const Trace* trace : chosen) {
    if (!selection.device || !chosen_devices(*trace, selection).empty()) {
      ProcessReport& process = report.processes.emplace_back(ProcessReport{*trace});
      complete_process(selection, run_does_real_work, replayer, depth, devices, process);
      has_instant |= process.at_mark || std::ranges::any_of(process.devices, &DeviceReport::chosen);
      report.complete &= trace->is_complete();
    }
  }
  if (report.processes.empty() && !run.traces.empty()) {
    refuse_selection(run, selection);
  }
  if (!has_instant) {
    refuse_instant(selection.at, chosen);
  }
  return report;
}

}  // namespace vramtap::tools
