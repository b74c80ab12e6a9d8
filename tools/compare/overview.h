// What is true of a run's processes together. It points into the report.
#pragma once

#include "tools/compare/diff.h"
#include "tools/report/report.h"

namespace vramtap::tools {

// The peaks of the processes on one card, together. Memory that they share is its owner's alone.
struct CombinedPeak {
  uint64_t allocated = 0;
  uint64_t reserved = 0;
  std::optional<uint64_t> footprint;
  bool is_exact = true;  // otherwise each is a sum of peaks that may not have met, so "at most"
};

// If `reads_events` is set and no trace is thinned, the traces are lined up in time.
CombinedPeak combined_peak_of(const Devices& devices, bool reads_events);

struct Gpu {
  Devices devices;
  CombinedPeak peak;
};

struct FirstFailure {
  const Trace* trace;
  uint64_t time;  // from its own start
  bool is_oom;
  size_t others;  // that failed later
};

struct RunOverview {
  std::vector<Gpu> gpus;  // by host and UUID, in the order of their first process
  size_t hosts = 0;
  std::optional<FirstFailure> first_failure;
  // The median rank against the one whose allocated peak is well above it.
  std::optional<PairDiff> outlier;
};

std::optional<FirstFailure> first_failure_in(const Report& report);

// Both, or neither if no rank stands out.
Devices median_and_outlier_in(const Report& report);

// The kRank of each of its findings, also if its trace is trimmed.
std::set<int> finding_kinds_of(const DeviceReport& device);

// The process that a reader should see first. The report must have one.
const Trace& first_to_show(const Report& report, const RunOverview& overview);

// Without `reads_events`, peaks on a shared card are bounds and nothing is compared.
RunOverview overview_of(const Report& report, bool reads_events);

}  // namespace vramtap::tools
