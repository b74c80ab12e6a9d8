// A run: finding its traces (run.cpp, newest_run.cpp), and numbering its ranks (ranks.cpp).
#pragma once

#include <deque>
#include <filesystem>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "tools/load/trace.h"

namespace vramtap::tools {

// The subfolder to which --force moves old traces, until the new run is sure to replace them.
inline constexpr const char* kReplacedFolder = "replaced-by-force";

struct Run {
  std::deque<Trace> traces;           // by rank, then host, then start; they never move
  std::vector<std::string> problems;  // why other files of the run could not be read
  bool may_lack_ranks = false;        // the user named single files, so absent ranks are no fault
};

// Nothing if the file cannot be read.
std::optional<pb::Process> process_of(const std::filesystem::path& file);

// Sorted. Empty if `folder` has none or is no folder.
std::vector<std::filesystem::path> entries_of(const std::filesystem::path& folder);
std::vector<std::filesystem::path> trace_files_in(const std::filesystem::path& folder);

// A whole trace takes megabytes, so a run with more files than this may be loaded trimmed.
inline constexpr size_t kMostWholeTraces = 32;

// Leaves what the process was, its figures, its failures and its events. Snapshots lose their
// contents, and the catalog all stacks but `stacks` and those of the failures.
void trim(Trace& trace, std::set<uint32_t> stacks = {});
// As load_trace() and trim(), but quicker.
Trace load_trimmed(const std::filesystem::path& file, Reading reading);
// Reads a trace of a run again, and keeps what the other traces have told about it.
// Throws trace::Error if the file has since been cut or replaced.
Trace load_again(const Trace& trimmed, Reading reading);
[[noreturn]] void refuse_replaced(const Trace& trace);

using TraceLoader = std::function<Trace(const std::filesystem::path&, Reading)>;

// Each path is a trace, a snapshot, or a folder of either; none means the newest run in the current
// folder. Throws trace::Error if a path leads to no trace that can be read. `if_many` loads the
// files if there are more than kMostWholeTraces, and may be called on several threads at once.
Run load_run(const std::vector<std::string>& paths, Reading reading,
             const TraceLoader& if_many = load_trace);

// The same for a gate. A folder with no trace is added to `problems`, and is not an error.
Run load_run_to_judge(const std::vector<std::string>& paths,
                      const TraceLoader& if_many = load_trace);

// A gate also considers runs that left no trace, since judging an older one would be a false pass.
enum class WhichRuns : uint8_t { kAllRuns, kRunsWithTraces };

// The run that started last, of those in the current folder and the one given to note_run_here().
// Throws trace::Error if there is none.
std::filesystem::path newest_run_here(WhichRuns which);

// Leaves a note in the current folder about a run that lies elsewhere or has left no trace. It is
// written only if newest_run_here() would otherwise return an older run.
void note_run_here(const std::filesystem::path& folder, uint64_t start_unix_us);

// Some launchers set only NODE_RANK and LOCAL_RANK. This works out the global rank from those.
void complete_ranks(Run& run);

struct Ranks {
  size_t count = 0;
  std::optional<uint32_t> world_size;
  std::vector<std::pair<uint32_t, uint32_t>> missing;  // ranges of ranks: the first and the last
};

Ranks count_ranks(const std::vector<const Trace*>& traces);

}  // namespace vramtap::tools
