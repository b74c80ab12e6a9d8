#include <algorithm>
#include <chrono>
#include <fstream>

#include "tools/load/run.h"

namespace vramtap::tools {
namespace {

constexpr const char* kNoteFile = ".vramtap-newest";  // the start, a line break, and the folder

struct Started {
  uint64_t unix_us = 0;
  std::filesystem::path folder;
};

std::optional<Started> noted_run() {
  std::ifstream file(kNoteFile);
  uint64_t start = 0;
  std::string folder;
  return file >> start && file.get() == '\n' && std::getline(file, folder, '\0')
             ? std::optional(Started{start, folder})
             : std::nullopt;
}

uint64_t last_written(const std::filesystem::path& file) {
  using namespace std::chrono;
  std::error_code error;
  const auto time = std::filesystem::last_write_time(file, error);
  return error ? 0
               : duration_cast<microseconds>(file_clock::to_sys(time).time_since_epoch()).count();
}

std::optional<Started> find_newest(WhichRuns which) {
  // A file's time is coarser than a process's, and may seem to come just before it.
  constexpr uint64_t kCoarsestFileTime = 2'000'000;
  std::vector<std::pair<uint64_t, std::filesystem::path>> files;
  std::vector<std::filesystem::path> folders = entries_of(".");
  folders.emplace_back(".");
  for (const std::filesystem::path& folder : folders) {
    for (const std::filesystem::path& file : trace_files_in(folder)) {
      files.emplace_back(last_written(file) + kCoarsestFileTime, file);
    }
  }
  std::ranges::sort(files, std::greater());
  std::optional<Started> newest = noted_run();
  if (newest && which == WhichRuns::kRunsWithTraces && trace_files_in(newest->folder).empty()) {
    newest.reset();
  }
  for (const auto& [written, file] : files) {
    if (newest && written < newest->unix_us) {
      break;  // no run starts after its last write
    }
    const std::optional<pb::Process> process = process_of(file);
    const uint64_t start =
        process ? std::min(process->start_unix_us(), written) : written - kCoarsestFileTime;
    if (!newest || start > newest->unix_us) {
      newest = {start, file.parent_path().lexically_normal()};
    }
  }
  return newest;
}

}  // namespace

std::filesystem::path newest_run_here(WhichRuns which) {
  const std::optional<Started> newest = find_newest(which);
  if (!newest) {
    throw trace::Error(
        "there is no run in this folder. Name one, or make one with: vramtap run COMMAND");
  }
  return newest->folder;
}

void note_run_here(const std::filesystem::path& folder, uint64_t start_unix_us) {
  if (const std::optional<Started> newest = find_newest(WhichRuns::kAllRuns);
      newest && newest->unix_us < start_unix_us) {
    std::error_code ignored;
    const std::string near = std::filesystem::proximate(folder, ignored);
    std::ofstream(kNoteFile) << start_unix_us << '\n'
                             << (near.empty() || near.starts_with("..") ? folder.string() : near);
  }
}

}  // namespace vramtap::tools
