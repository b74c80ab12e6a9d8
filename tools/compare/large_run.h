// Runs of more traces than can be held whole. Each trace is trimmed as it is read (load/run.h), and
// those that are shown, or that decide the answer, are read again. For a run with no trimmed trace,
// these functions give what build_report() gives.
#pragma once

#include <mutex>

#include "tools/compare/fit.h"
#include "tools/compare/gates.h"

namespace vramtap::tools {

// Reading this many events takes no longer than loading the trace a second time.
inline constexpr uint64_t kFewEvents = 30'000;

// What was found in each trace before it was trimmed.
class Survey {
 public:
  explicit Survey(Selection selection) : selection_(std::move(selection)) {}

  // For load_run(). It points to this object. Some findings read the events to see if they would
  // save enough. In a trace of over `most_events` they estimate that, until confirm() is called.
  [[nodiscard]] TraceLoader loader(uint64_t most_events);
  // Likewise, but it notes nothing.
  [[nodiscard]] TraceLoader figures_loader() const;
  // Takes the place of what was known of that process.
  void note(const ProcessReport& process);
  void note(const DeviceReport& device, const Required& required);
  // Reads the events of each trace with a finding that `shown` lacks. False if there were none.
  bool confirm(const Report& report, const Trace& shown);
  // Gives the devices of trimmed traces their needs, and the kinds of their findings.
  void fill_in(const Run& run, Report& report) const;

  [[nodiscard]] const Selection& selection() const { return selection_; }
  // If one process is asked for, nothing is noted of any.
  [[nodiscard]] bool is_for_one() const { return selection_.rank || selection_.pid; }

 private:
  struct Found {
    std::set<int> findings;
    Need need;  // it points to no place
    uint32_t card_sized_stack = 0;
  };

  void diagnose_and_note(const Trace& trace);

  Selection selection_;
  std::mutex mutex_;                                        // the loader runs on several threads
  std::set<std::string> unconfirmed_;                       // files
  std::map<std::string, std::map<uint32_t, Found>> found_;  // by file and ordinal
  std::set<std::string, std::less<>> pool_names_;
};

// Whole are the processes that the text of a report shows or quotes.
Report report_to_show(Run& run, Survey& survey, Reading reading, ReplayDepth depth);

// For whole_processes(). Whole are only the two processes that the overview compares.
Report report_to_list(Run& run, const Survey& survey, ReplayDepth depth);

// Makes whole the traces that the text of a diff and of its gate would show. The runs may have
// been loaded with load_trimmed(). If it returns true, build the reports and the diff again.
bool load_shown(const Diff& diff, const std::optional<GateResult>& gate, Run& earlier, Run& later);

// For fit_run(). Every device has bounds on its need. Those are narrowed by a replay wherever that
// can change whether the run fits `target`, and within a budget where it can change which device
// needs most. Only that one is whole, and has what-ifs and remedies.
Report report_to_fit(Run& run, Survey& survey, const std::optional<Target>& target,
                     const OnTrial& on_trial);

// The whole process of such a report, on its own. Nothing if the report has no trimmed trace.
std::optional<Report> neediest_alone(const Run& run, const Report& report,
                                     const Selection& selection);

}  // namespace vramtap::tools
