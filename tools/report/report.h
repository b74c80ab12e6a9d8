// All that is known about a run, before it is put into words. It points into the run, which must
// outlive it, and nothing changes it once it is built.
#pragma once

#include <deque>
#include <memory>

#include "tools/attribute/jitted_call.h"
#include "tools/attribute/modules.h"
#include "tools/attribute/overhead.h"
#include "tools/attribute/usage.h"
#include "tools/diagnose/finding.h"
#include "tools/diagnose/oom/verdict.h"
#include "tools/diagnose/remedies/ranking.h"
#include "tools/load/run.h"
#include "tools/predict/dry_run.h"
#include "tools/predict/replay.h"
#include "tools/report/instant.h"

namespace vramtap::tools {

// Which part of a run to report.
struct Selection {
  ChosenInstant at;
  std::optional<int> rank;
  std::optional<int> pid;
  std::optional<std::string> device;  // nvidia-smi's index, or a UUID or the start of one
  std::vector<std::string> own_packages;
  bool wants_diagnosis = true;  // findings, verdicts and needs
};

struct DeviceReport : ProcessDevice {
  using ProcessDevice::ProcessDevice;

  const pb::Snapshot* chosen = nullptr;  // at the selected instant; null if that never came
  std::vector<Site> sites;               // of `chosen`, as are the next nine
  std::vector<Site> added_sites;         // at a region's peak, those from inside the region
  std::vector<Site> earlier_sites;       // and those from before it
  Categories categories;
  std::vector<KeptGroup> retainers;
  std::vector<ModuleGroup> modules;
  std::vector<KeptGroup> large_variables;  // that keep neither the model nor a step's own blocks
  UsageSums usage;
  std::vector<UnusedGroup> unused;
  std::optional<JittedCall> jitted_call;

  std::optional<Steps> steps;  // only if their number is known
  Growth growth;
  std::optional<Verdict> verdict;  // on `oom`
  std::vector<Finding> findings;   // without the leak that the verdict blames
  Need need;
  std::shared_ptr<const Predictor> predictor;  // null if no remedy can be predicted
  Ranking remedies;  // for the card that it ran on, or the room that it had at its OOM
  std::optional<uint64_t> peak_if_freed;
  std::vector<OverheadOwner> overhead_owners;
  const DryRun* dry = nullptr;  // its process's
  Margins margins;              // all zero on a real card
  // If the trace is trimmed, the kRank of each finding that it had. Then the rest is only the
  // figures, `need`, `margins`, and a verdict with nothing but its failure.
  std::set<int> trimmed_findings;

  [[nodiscard]] bool died_of_oom() const {
    return verdict && verdict->failure.outcome == Outcome::kFatal;
  }
};

struct ProcessReport {
  const Trace& trace;
  std::unique_ptr<Places> places;
  std::optional<DryRun> dry;
  std::optional<MarkedSummary> at_mark;
  std::deque<DeviceReport> devices;
  std::vector<Failure> failures;

  [[nodiscard]] bool is_trimmed() const { return trace.catalog.is_trimmed(); }
};

struct Report {
  ChosenInstant at;
  bool complete;
  std::vector<std::string> problems;    // why some files could not be read
  Ranks ranks;                          // none is missing if the user chose which to read
  std::deque<ProcessReport> processes;  // they never move

  // Only then can it pass a gate.
  [[nodiscard]] bool is_all_there() const { return complete && ranks.missing.empty(); }
};

using Devices = std::vector<const DeviceReport*>;
Devices devices_of(const Report& report);

// Throws std::invalid_argument if the selection leaves nothing to report.
Report build_report(const Run& run, const Selection& selection,
                    ReplayDepth depth = ReplayDepth::kNone, const OnTrial& on_trial = {});

// What build_report() does for each process. Remedies are predicted to `depth`, with the share of
// the budget that one of `devices` has.
void complete_process(const Selection& selection, bool run_does_real_work, Replayer& replayer,
                      ReplayDepth depth, size_t devices, ProcessReport& process);

}  // namespace vramtap::tools
