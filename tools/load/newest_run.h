// The run that a command takes when it is given none.
#pragma once

#include <filesystem>

namespace vramtap::tools {

// A gate counts all runs. If the newest left no trace, judging an older one would be a false pass.
enum class Counting : uint8_t { kAllRuns, kRunsWithTraces };

// The run that started last, of those in the current folder and the one given to note_run_here().
// Throws trace::Error if there is none.
std::filesystem::path newest_run_here(Counting counting);

// Leaves a note in the current folder about a run that lies elsewhere or has left no trace. It is
// written only if newest_run_here() would otherwise return an older run.
void note_run_here(const std::filesystem::path& folder, uint64_t start_unix_us);

}  // namespace vramtap::tools
