// Something about a device's memory that the user should know. Each kind is a file in findings/,
// with its words in output/text. Only Leak is apart: growth/ and output/text/growth.cpp.
#pragma once

#include "findings.gen.h"
#include "tools/diagnose/growth/growth.h"
#include "tools/load/run.h"

namespace vramtap::tools {

using Finding = AnyFinding<Leak>;

inline const FindingBase& base_of(const Finding& finding) {
  return *std::visit([](const FindingBase& base) { return &base; }, finding);
}

// True if no allocation was seen, although the process holds more than a context takes.
inline bool has_unexplained_footprint(const pb::DeviceSummary& figures) {
  return figures.reserved().peak() == 0 && figures.managed().peak() == 0 &&
         figures.footprint().peak() > threshold::kMostBareFootprint;
}

inline bool does_real_work(const Run& run) {
  return std::ranges::any_of(run.traces, [](const Trace& trace) {
    return std::ranges::any_of(trace.summary.devices(), [](const pb::DeviceSummary& figures) {
      return figures.allocated().peak() >= threshold::kRealWork;
    });
  });
}

// The leaks, then the other findings. A context counts as idle only if the run works elsewhere.
std::vector<Finding> findings_of(const ProcessDevice& device, const Growth& growth,
                                 bool run_does_real_work);

}  // namespace vramtap::tools
