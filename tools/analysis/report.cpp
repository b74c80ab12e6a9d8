#include "tools/analysis/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

namespace vramtap::analysis {
namespace {

bool is_chosen(const pb::Process& process, const ReportOptions& options) {
  return (!options.pid || process.pid() == *options.pid) &&
         (!options.rank || (process.has_rank() && process.rank() == *options.rank));
}

bool is_chosen(const pb::Device& device, const ReportOptions& options) {
  if (!options.device) {
    return true;
  }
  const std::string& wanted = *options.device;
  if (wanted.size() <= 3 && wanted.find_first_not_of("0123456789") == std::string::npos) {
    return device.has_index() && std::to_string(device.index()) == wanted;
  }
  return device.uuid().starts_with(wanted) || device.uuid().starts_with("GPU-" + wanted);
}

const pb::Snapshot* snapshot_at(const pb::DeviceSummary& figures, Instant at) {
  if (at == Instant::kOom) {
    return figures.has_at_oom() ? &figures.at_oom() : nullptr;
  }
  return at == Instant::kPeak ? &figures.at_peak() : &figures.at_end();
}

std::vector<std::string> warnings_for(const Trace& trace) {
  std::vector<std::string> warnings;
  const pb::Summary& summary = trace.summary;
  if (trace.damage) {
    warnings.push_back(fmt::format(
        "Incomplete: the file is {} at byte {}. These figures cover only the time before that.",
        trace.damage->cut ? "cut" : "damaged", trace.damage->offset));
  } else if (trace.is_running()) {
    warnings.emplace_back(
        "Incomplete: the process is still running. These are its figures so far.");
  } else if (!trace.is_closed()) {
    warnings.emplace_back(
        "Incomplete: the trace has no closing record. Its collector was killed, its disk was full, "
        "or it was copied early. These figures cover only the time before that.");
  }
  if (summary.lost_events() != 0) {
    warnings.push_back(
        fmt::format("Incomplete: {} events were lost while the collector was stopped or stuck. Any "
                    "figure may be wrong from then on.",
                    summary.lost_events()));
  } else if (summary.unmatched_frees() != 0) {
    warnings.push_back(
        fmt::format("{} freed with no allocation seen. Some code reaches the driver past vramtap, "
                    "as RTLD_DEEPBIND does; its memory shows only as overhead.",
                    summary.unmatched_frees() == 1
                        ? "1 address was"
                        : fmt::format("{} addresses were", summary.unmatched_frees())));
  }
  if (summary.thinned()) {
    warnings.emplace_back(
        "The trace reached its size limit (--max-size), so later events were counted but not "
        "kept.");
  }
  const std::vector<std::string>& notes = trace.catalog.notes();
  warnings.insert(warnings.end(), notes.begin(), notes.end());
  return warnings;
}

ProcessReport report_process(const Trace& trace, const ReportOptions& options) {
  const Catalog& catalog = trace.catalog;
  const Ownership ownership{catalog.process().executable(), options.own_packages};
  ProcessReport report{.trace = &trace, .warnings = warnings_for(trace)};
  for (const pb::DeviceSummary& figures : trace.summary.devices()) {
    const pb::Device& device = catalog.device(figures.ordinal());
    if (!is_chosen(device, options)) {
      continue;
    }
    const pb::Snapshot* snapshot = snapshot_at(figures, options.at);
    const auto is_opaque = [&](const pb::PoolSummary& pool) {
      return static_cast<Detail>(catalog.pool(pool.id()).detail()) == Detail::kReserved;
    };
    report.devices.push_back(
        {.device = &device,
         .figures = &figures,
         .snapshot = snapshot,
         .sites =
             snapshot != nullptr ? sites_of(*snapshot, catalog, ownership) : std::vector<Site>{},
         .allocated_is_upper_bound = std::ranges::any_of(figures.pools(), is_opaque)});
  }
  std::ranges::stable_sort(report.devices, {},
                           [](const DeviceReport& device) { return device.device->index(); });
  for (const pb::Failure& failure : trace.summary.failures()) {
    if (is_chosen(catalog.device(failure.device()), options)) {
      Stack stack = catalog.stack(StackId{failure.stack()});
      Origin origin = origin_of(stack, ownership);
      report.failures.push_back({&failure, std::move(stack), std::move(origin)});
    }
  }
  return report;
}

[[noreturn]] void refuse_selection(const Run& run) {
  constexpr size_t kMostListed = 16;
  std::string message = "nothing in this run matches --rank, --pid and --device. It has:";
  for (size_t index = 0; index < run.traces.size() && index < kMostListed; ++index) {
    const Trace& trace = run.traces[index];
    const pb::Process& process = trace.catalog.process();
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

Report build_report(const Run& run, const ReportOptions& options) {
  Report report{.at = options.at, .complete = run.problems.empty(), .problems = run.problems};
  bool has_instant = options.at != Instant::kOom;
  for (const Trace& trace : run.traces) {
    if (!is_chosen(trace.catalog.process(), options)) {
      continue;
    }
    ProcessReport process = report_process(trace, options);
    if (!options.device || !process.devices.empty()) {
      has_instant |= std::ranges::any_of(
          process.devices, [](const DeviceReport& device) { return device.snapshot != nullptr; });
      report.complete &= trace.is_complete();
      report.processes.push_back(std::move(process));
    }
  }
  if (report.processes.empty()) {
    refuse_selection(run);
  }
  if (!has_instant) {
    throw std::invalid_argument("this run never ran out of memory. Use --at peak or --at exit.");
  }
  return report;
}

}  // namespace vramtap::analysis
