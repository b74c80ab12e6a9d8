// Reads the trimmed processes of a large run whole again, a few at a time and on several cores.
// The arguments must outlive the results. Where nothing is trimmed, the results point into them.
#pragma once

#include "tools/compare/diff.h"
#include "tools/load/parallel.h"

namespace vramtap::tools {

template <class Part>
using WholeParts = WorkAhead<std::shared_ptr<const Part>>;

// In the order of report.processes. Their replays share one budget, as in a report.
WholeParts<ProcessReport> whole_processes(const Run& run, const Report& report,
                                          const Selection& selection, ReplayDepth depth);

// These two have no findings and no needs.
WholeParts<DeviceReport> whole_devices(const Devices& devices, const Selection& selection);
WholeParts<PairDiff> whole_pairs(const Diff& diff, const Selection& selection);

// `process` is another report of the device's trace. Throws trace::Error if it lacks the device.
const DeviceReport& same_device_in(const ProcessReport& process, const DeviceReport& device);

}  // namespace vramtap::tools
