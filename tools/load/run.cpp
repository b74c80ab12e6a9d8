#include "tools/load/run.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

namespace vramtap::tools {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> files_of(const fs::path& path) {
  std::error_code error;
  if (!fs::is_directory(path, error)) {
    if (!fs::exists(path, error) && !error) {
      throw trace::Error(path.string() +
                         " does not exist. Check the path; a job that never used CUDA leaves no "
                         "run folder.");
    }
    return {path};
  }
  if (const fs::directory_iterator first(path, error); error) {
    throw trace::Error("cannot open " + path.string() + ": " + error.message() +
                       ". Check its permissions.");
  }
  std::vector<fs::path> files = trace_files_in(path);
  if (files.empty() && !trace_files_in(path / kReplacedFolder).empty()) {
    throw trace::Error(path.string() +
                       " has no trace since --force was given. The earlier ones are in " +
                       (path / kReplacedFolder).string() + ".");
  }
  if (files.empty()) {
    throw trace::Error(path.string() +
                       " holds no .vtrace file. Name the run folder itself, or make one with: "
                       "vramtap run COMMAND");
  }
  return files;
}

// A collector polls for an exec, and misses one if the new program ends at once. A later trace of
// the same process proves that there was one.
void mark_execs(std::deque<Trace>& traces) {
  std::map<std::tuple<std::string, int, std::string>, Trace*> latest;
  for (Trace& trace : traces) {
    const pb::Process& process = trace.process();
    Trace* earlier =
        std::exchange(latest[{process.host(), process.pid(), process.birth()}], &trace);
    if (earlier != nullptr && !process.birth().empty() && earlier->is_closed() &&
        earlier->process().start_unix_us() < process.start_unix_us()) {
      earlier->summary.mutable_end()->set_how(pb::End::EXEC);
    }
  }
}

}  // namespace

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    entries.push_back(entry->path());
  }
  std::ranges::sort(entries);
  return entries;
}

std::optional<pb::Process> process_of(const fs::path& file) {
  try {
    return trace::Reader(file).read_process();
  } catch (const trace::Error&) {
    return std::nullopt;
  }
}

std::vector<fs::path> trace_files_in(const fs::path& folder) {
  std::vector<fs::path> files = entries_of(folder);
  std::erase_if(files, [](const fs::path& file) { return file.extension() != trace::kExtension; });
  return files;
}

Run load_run(const std::vector<std::string>& paths, Reading reading) {
  Run run;
  std::set<fs::path> seen;
  for (const std::string& path :
       paths.empty() ? std::vector{newest_run_here(WhichRuns::kRunsWithTraces).string()} : paths) {
    const std::vector<fs::path> files = files_of(path);
    size_t unreadable = 0;
    run.may_lack_ranks |= files.front() == path;
    for (const fs::path& file : files) {
      std::error_code ignored;
      try {
        if (const fs::path real = fs::canonical(file, ignored);
            real.empty() || seen.insert(real).second) {
          run.traces.push_back(load_trace(file, reading));
        }
      } catch (const trace::Error& error) {
        if (++unreadable == files.size()) {
          throw;
        }
        run.problems.emplace_back(error.what());
      }
    }
  }
  complete_ranks(run);
  std::ranges::stable_sort(run.traces, {}, [](const Trace& trace) {
    const pb::Process& process = trace.process();
    return std::tuple(!process.has_rank(), process.rank(), process.host(), process.start_unix_us());
  });
  mark_execs(run.traces);
  return run;
}

Run load_run_to_judge(const std::vector<std::string>& paths) {
  std::vector<std::string> with_traces;
  std::vector<std::string> problems;
  for (const std::string& path : paths) {
    std::error_code error;
    if (const fs::directory_iterator first(path, error); !error && trace_files_in(path).empty()) {
      problems.push_back(
          path + " holds no trace: its job never used CUDA, or this is not the run folder.");
    } else {
      with_traces.push_back(path);
    }
  }
  Run run = with_traces.empty() && !paths.empty() ? Run{} : load_run(with_traces, Reading::kWhole);
  run.may_lack_ranks = false;
  complete_ranks(run);
  run.problems.insert(run.problems.end(), problems.begin(), problems.end());
  return run;
}

}  // namespace vramtap::tools
