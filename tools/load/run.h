// A run: the traces that the user has named.
#pragma once

#include <deque>
#include <filesystem>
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

// Each path is a run folder or a trace; none means the newest run in the current folder. Throws
// trace::Error if a path leads to no trace that can be read.
Run load_run(const std::vector<std::string>& paths, Reading reading);

// The same for a gate. A folder with no trace is added to `problems`, and is not an error.
Run load_run_to_judge(const std::vector<std::string>& paths);

}  // namespace vramtap::tools
