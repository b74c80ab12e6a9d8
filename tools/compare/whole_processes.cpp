#include "tools/compare/whole_processes.h"

#include <algorithm>

namespace vramtap::tools {
namespace {

struct ReadAgain {
  explicit ReadAgain(const Trace& trimmed) : trace(load_again(trimmed, Reading::kWhole)) {}

  Trace trace;
  ProcessReport report{trace};
};

// The result does not own the part.
template <class Part>
std::future<std::shared_ptr<const Part>> as_it_is(const Part& part) {
  return std::async(std::launch::deferred, [&part] {
    return std::shared_ptr<const Part>(std::shared_ptr<Part>(), &part);
  });
}

std::shared_ptr<const DeviceReport> read_device(const DeviceReport& trimmed, Selection selection) {
  selection.wants_diagnosis = false;
  const auto whole = std::make_shared<ReadAgain>(trimmed.trace);
  Replayer replayer(ReplayDepth::kNone, 1, {});
  complete_process(selection, true, replayer, ReplayDepth::kNone, 1, whole->report);
  return {whole, &same_device_in(whole->report, trimmed)};
}

std::shared_ptr<const PairDiff> read_pair(const PairDiff& trimmed, const Selection& selection) {
  struct Compared {
    std::shared_ptr<const DeviceReport> before;
    std::shared_ptr<const DeviceReport> after;
    PairDiff diff = compare_pair(*before, *after);
  };
  const auto whole = std::make_shared<Compared>(
      Compared{read_device(trimmed.before, selection), read_device(trimmed.after, selection)});
  return {whole, &whole->diff};
}

}  // namespace

const DeviceReport& same_device_in(const ProcessReport& process, const DeviceReport& device) {
  const auto same = std::ranges::find(process.devices, device.figures.ordinal(),
                                      [](const auto& one) { return one.figures.ordinal(); });
  if (same == process.devices.end()) {
    refuse_replaced(device.trace);
  }
  return *same;
}

WholeParts<ProcessReport> whole_processes(const Run& run, const Report& report,
                                          const Selection& selection, ReplayDepth depth) {
  const size_t count = report.processes.size();
  if (std::ranges::none_of(report.processes, &ProcessReport::is_trimmed)) {
    return {count, [&report](size_t index) { return as_it_is(report.processes[index]); }};
  }
  const size_t devices = devices_of(report).size();
  const auto read = [&selection, depth, devices, is_real_work = does_real_work(run)](
                        const Trace* trimmed, Replayer replayer) {
    const auto whole = std::make_shared<ReadAgain>(*trimmed);
    complete_process(selection, is_real_work, replayer, depth, devices, whole->report);
    return std::shared_ptr<const ProcessReport>(whole, &whole->report);
  };
  // The budget is spent here, in order, so that the result does not depend on the threads.
  return {count, [&report, read, shared = Replayer(depth, devices, {})](size_t index) mutable {
            const ProcessReport& process = report.processes[index];
            auto result = std::async(std::launch::async, read, &process.trace, shared);
            for (const DeviceReport& device : process.devices) {
              shared.spend_on(device);
            }
            return result;
          }};
}

WholeParts<DeviceReport> whole_devices(const Devices& devices, const Selection& selection) {
  return {devices.size(), [&](size_t index) {
            const DeviceReport& device = *devices[index];
            return device.catalog().is_trimmed()
                       ? std::async(std::launch::async, read_device, std::cref(device), selection)
                       : as_it_is(device);
          }};
}

WholeParts<PairDiff> whole_pairs(const Diff& diff, const Selection& selection) {
  return {diff.pairs.size(), [&](size_t index) {
            const PairDiff& pair = diff.pairs[index];
            return pair.before.catalog().is_trimmed() || pair.after.catalog().is_trimmed()
                       ? std::async(std::launch::async, read_pair, std::cref(pair), selection)
                       : as_it_is(pair);
          }};
}

}  // namespace vramtap::tools
