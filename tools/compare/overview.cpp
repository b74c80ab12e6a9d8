#include "tools/compare/overview.h"

#include <algorithm>
#include <csignal>

#include "tools/attribute/frameworks/launchers.h"

namespace vramtap::tools {
namespace {

std::vector<Gpu> gpus_of(const Report& report, bool reads_events) {
  std::vector<Gpu> gpus;
  std::map<DeviceReport::CardKey, size_t> known;
  for (const DeviceReport* device : devices_of(report)) {
    const auto [entry, is_new] = known.try_emplace(device->card_key(), gpus.size());
    (is_new ? gpus.emplace_back() : gpus[entry->second]).devices.push_back(device);
  }
  for (Gpu& gpu : gpus) {
    gpu.peak = combined_peak_of(gpu.devices, reads_events);
  }
  return gpus;
}

size_t count_hosts(const Report& report) {
  std::set<std::string_view> hosts;
  for (const ProcessReport& process : report.processes) {
    hosts.insert(process.trace.process().host());
  }
  return hosts.size();
}

// A rank may run out of memory long before it ends, while the others time out waiting for it.
std::optional<FirstFailure> failure_of(const ProcessReport& process) {
  for (const DeviceReport& device : process.devices) {
    if (device.verdict && (device.verdict->failure.outcome == Outcome::kFatal ||
                           device.verdict->failure.outcome == Outcome::kUndecided)) {
      return FirstFailure{&process.trace, device.verdict->failure.facts->time(), true};
    }
  }
  const pb::Summary& summary = process.trace.summary;
  // A launcher stops the healthy ranks with these signals.
  const pb::End& end = summary.end();
  const bool was_stopped =
      end.how() == pb::End::SIGNAL && (end.code() == SIGTERM || end.code() == SIGINT);
  const bool failed =
      process.trace.ended_badly() && !was_stopped && !is_rays_worker(process.trace.process());
  return failed ? std::optional(FirstFailure{&process.trace, summary.time(), false}) : std::nullopt;
}

}  // namespace

std::optional<FirstFailure> first_failure_in(const Report& report) {
  std::vector<FirstFailure> failures;
  for (const ProcessReport& process : report.processes) {
    if (const std::optional<FirstFailure> failure = failure_of(process)) {
      failures.push_back(*failure);
    }
  }
  if (failures.empty()) {
    return std::nullopt;
  }
  FirstFailure first = std::ranges::min(failures, {}, [](const FirstFailure& failure) {
    return failure.trace->process().start_unix_us() + failure.time;
  });
  first.others = failures.size() - 1;
  return first;
}

Devices median_and_outlier_in(const Report& report) {
  // Each rank's largest, since a rank may also have workers, or an idle context on GPU 0.
  std::map<int, const DeviceReport*> by_rank;
  for (const DeviceReport* device : devices_of(report)) {
    if (device->process().has_rank()) {
      const DeviceReport*& largest =
          by_rank.try_emplace(device->process().rank(), device).first->second;
      largest = device->allocated_peak() > largest->allocated_peak() ? device : largest;
    }
  }
  if (by_rank.size() < 2) {
    return {};
  }
  Devices devices;
  for (const auto& [rank, device] : by_rank) {
    devices.push_back(device);
  }
  const DeviceReport& highest = *std::ranges::max(devices, {}, &DeviceReport::allocated_peak);
  std::ranges::stable_sort(devices, {}, &DeviceReport::allocated_peak);
  const DeviceReport& median = *devices[(devices.size() - 1) / 2];
  return highest.allocated_peak() - median.allocated_peak() >
                 threshold::kOutlierRank.of(median.allocated_peak())
             ? Devices{&median, &highest}
             : Devices{};
}

std::set<int> finding_kinds_of(const DeviceReport& device) {
  std::set<int> kinds = device.trimmed_findings;
  for (const Finding& finding : device.findings) {
    kinds.insert(std::visit([](const auto& kind) { return kind.kRank; }, finding));
  }
  return kinds;
}

const Trace& first_to_show(const Report& report, const RunOverview& overview) {
  const Devices devices = devices_of(report);
  const auto weight = [](const DeviceReport* device) {
    return std::pair(device->verdict.has_value(), device->allocated_peak());
  };
  return overview.first_failure ? *overview.first_failure->trace
         : devices.empty()      ? report.processes.front().trace
                                : std::ranges::max(devices, {}, weight)->trace;
}

RunOverview overview_of(const Report& report, bool reads_events) {
  const Devices pair = reads_events ? median_and_outlier_in(report) : Devices{};
  return {.gpus = gpus_of(report, reads_events),
          .hosts = count_hosts(report),
          .first_failure = first_failure_in(report),
          .outlier = pair.empty() ? std::nullopt : std::optional(compare_pair(*pair[0], *pair[1]))};
}

}  // namespace vramtap::tools
