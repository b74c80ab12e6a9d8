#include "tools/load/run.h"

#include <sys/resource.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "tools/load/parallel.h"
#include "tools/load/snapshot/import.h"

namespace vramtap::tools {
namespace {

namespace fs = std::filesystem;

// A folder's traces; or if it has none, its snapshots.
std::vector<fs::path> readable_files_in(const fs::path& folder) {
  std::vector<fs::path> files = trace_files_in(folder);
  if (files.empty()) {
    std::ranges::copy_if(entries_of(folder), std::back_inserter(files), has_snapshot_name);
  }
  return files;
}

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
  std::vector<fs::path> files = readable_files_in(path);
  if (files.empty() && !trace_files_in(path / kReplacedFolder).empty()) {
    throw trace::Error(path.string() +
                       " has no trace since --force was given. The earlier ones are in " +
                       (path / kReplacedFolder).string() + ".");
  }
  if (files.empty()) {
    throw trace::Error(path.string() +
                       " holds no .vtrace file and no .pickle. Name the folder that has them, or "
                       "make one with: vramtap run COMMAND");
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

// Leaves out the files that are in `seen` under another name. Snapshots are read one at a time,
// since each can take gigabytes.
std::deque<std::future<Trace>> load_each(const std::vector<fs::path>& files,
                                         std::set<fs::path>& seen,
                                         const std::function<Trace(const fs::path&)>& load) {
  std::deque<std::future<Trace>> results;
  for (const fs::path& file : files) {
    std::error_code ignored;
    if (const fs::path real = fs::canonical(file, ignored);
        real.empty() || seen.insert(real).second) {
      results.push_back(std::async(std::launch::deferred, load, file));
    }
  }
  if (files.size() > kMostWholeTraces && files.front().extension() == trace::kExtension) {
    for_each_in_parallel(results.size(), [&](size_t index) {
      results[index].wait();
      return true;
    });
  }
  return results;
}

void empty_out(pb::Snapshot& snapshot) {
  snapshot.clear_blocks();
  snapshot.clear_segments();
  snapshot.clear_ages();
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

void trim(Trace& trace, std::set<uint32_t> stacks) {
  for (const pb::Failure& failure : trace.summary.failures()) {
    stacks.insert(failure.stack());
  }
  trace.catalog.trim(std::move(stacks));
  trace.summary.clear_marks();
  for (pb::DeviceSummary& device : *trace.summary.mutable_devices()) {
    if (device.has_at_oom()) {
      empty_out(*device.mutable_at_oom());
    }
    std::ranges::for_each(*device.mutable_at_earlier_ooms(), empty_out);
    device.clear_at_peak();
    device.clear_at_end();
    device.clear_at_reserved_peak();
    device.clear_timeline();
    device.clear_backward_loop();
    device.clear_recurrences();
    device.clear_loops();
    device.clear_ages();
    device.clear_stack_retainers();
    if (device.has_uses()) {
      device.mutable_uses()->clear_at_peak();
    }
  }
  // A cleared field keeps its memory, and a copy does not have it.
  pb::Summary(trace.summary).Swap(&trace.summary);
}

Trace load_trimmed(const fs::path& file, Reading reading) {
  Trace trace{.path = file};
  if (file.extension() != trace::kExtension) {  // it may be a snapshot
    trace = load_trace(file, reading);
    trim(trace);
    return trace;
  }
  const trace::Visitor visitor{
      .on_definitions =
          [&](pb::Definitions& definitions) {
            definitions.clear_strings();
            definitions.clear_locations();
            definitions.clear_chains();
            definitions.clear_stacks();
            trace.catalog.add(definitions);
          },
      .on_summary = [&](pb::Summary& summary) { trace.summary = std::move(summary); },
      .on_event_chunk = [&] { trace.summary.clear_end(); },
      .on_keyframe = [&](const pb::KeyframePlace& place) { trace.keyframes.push_back(place); }};
  trace::Reader reader(file);
  const bool is_read =
      reading == Reading::kQuick ? reader.read_indexed(visitor) : !reader.read_all(visitor);
  // Otherwise its figures may take its events, or some of its stacks are needed.
  if (!is_read || !trace.catalog.has_process() || !trace.is_closed() || trace.summary.thinned() ||
      !trace.summary.failures().empty() || !trace.catalog.dry_facts().empty()) {
    trace = load_trace(file, reading);
  }
  trim(trace);
  return trace;
}

void refuse_replaced(const Trace& trace) {
  throw trace::Error(trace.path.string() + " was replaced while it was read. Try again.");
}

Trace load_again(const Trace& trimmed, Reading reading) {
  // A quick reading would not see the damage.
  Trace trace = load_trace(trimmed.path, trimmed.damage ? Reading::kWhole : reading);
  const auto identity = [](const pb::Process& process) {
    return std::tuple(process.host(), process.pid(), process.start_unix_us());
  };
  if (identity(trace.process()) != identity(trimmed.process()) ||
      (trimmed.is_closed() && !trace.is_closed())) {
    refuse_replaced(trimmed);
  }
  if (trimmed.process().has_rank()) {
    trace.catalog.set_rank(trimmed.process().rank());
  }
  if (trimmed.is_closed()) {
    *trace.summary.mutable_end() = trimmed.summary.end();
  }
  return trace;
}

Run load_run(const std::vector<std::string>& paths, Reading reading, const TraceLoader& if_many) {
  // The trace of each running rank may stay open.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  std::vector<std::pair<std::string, std::vector<fs::path>>> named;
  size_t count = 0;
  for (const std::string& path :
       paths.empty() ? std::vector{newest_run_here(WhichRuns::kRunsWithTraces).string()} : paths) {
    count += named.emplace_back(path, files_of(path)).second.size();
  }
  const TraceLoader load = count > kMostWholeTraces ? if_many : load_trace;
  Run run;
  std::set<fs::path> seen;
  for (const auto& [path, files] : named) {
    size_t unreadable = 0;
    run.may_lack_ranks |= files.front() == path;
    std::deque<std::future<Trace>> results =
        load_each(files, seen, [&](const fs::path& file) { return load(file, reading); });
    for (; !results.empty(); results.pop_front()) {
      try {
        run.traces.push_back(results.front().get());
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

Run load_run_to_judge(const std::vector<std::string>& paths, const TraceLoader& if_many) {
  std::vector<std::string> with_traces;
  std::vector<std::string> problems;
  for (const std::string& path : paths) {
    std::error_code error;
    if (const fs::directory_iterator first(path, error);
        !error && readable_files_in(path).empty()) {
      problems.push_back(
          path + " holds no trace: its job never used CUDA, or this is not the run folder.");
    } else {
      with_traces.push_back(path);
    }
  }
  Run run = with_traces.empty() && !paths.empty() ? Run{}
                                                  : load_run(with_traces, Reading::kWhole, if_many);
  run.may_lack_ranks = false;
  complete_ranks(run);
  run.problems.insert(run.problems.end(), problems.begin(), problems.end());
  return run;
}

}  // namespace vramtap::tools
