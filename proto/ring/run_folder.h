// What `vramtap run` must agree on with the library and the collector: the default name of a run
// folder, and how a summary is handed over.
#pragma once

#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <span>
#include <string_view>

#include "proto/ring/text.h"

namespace vramtap {

// This suffix marks a VRAMTAP_OUT that vramtap chose and the user did not. Child processes join
// that run, but a child that is itself `vramtap run` starts a new one.
inline constexpr const char* kChosenFolderMark = "/.";

// `vramtap run` prints one summary for all its processes. It keeps a list of them in a memfd, whose
// path in /proc is in this variable. A collector appends entries: a ListEntry, the path of its
// trace, and a null. `vramtap run` seals the list before its last reading, so an entry is either
// read or refused. A collector that is refused, or cannot open the list, prints for itself.
inline constexpr const char* kSummaryListVariable = "VRAMTAP_SUMMARY_LIST";

enum class ListEntry : char {
  kStarted = 's',
  kWantsSummary = 'w',  // it has ended, and would have printed a summary
  kWantsVerdict = 'v',  // it has ended before its failed request was explained
};

// The memfd's name. On another host the same path may lead to any file, and a process that was
// given another VRAMTAP_OUT belongs to another run.
inline Text<64> summary_list_name() {
  const char* folder = std::getenv("VRAMTAP_OUT");
  Text<64> name;
  name << "vramtap-summary-";
  return name.number(std::hash<std::string_view>()(folder != nullptr ? folder : ""));
}

// A short name for a command: the script or module for Python, otherwise the program.
inline std::string_view program_name(std::span<const char* const> command) {
  const std::string_view program = command.empty() ? "job" : file_name(command.front());
  if (!program.starts_with("python")) {
    return program;
  }
  for (size_t index = 1; index < command.size(); ++index) {
    std::string_view word = command[index];
    // Short options may be combined, as in -um. The first one that takes a value takes the rest of
    // the word.
    const size_t option_at = word.starts_with('-') && !word.starts_with("--")
                                 ? word.find_first_of("cmWX")
                                 : std::string_view::npos;
    const char option = option_at != std::string_view::npos ? word[option_at] : '\0';
    // After an option that Python does not have, a word may be a secret and not a script.
    const bool is_unknown_option =
        word.starts_with("--") && word != "--" && word != "--check-hash-based-pycs";
    if (word == "-" || option == 'c' || is_unknown_option) {
      break;
    }
    if (option == 'm') {
      word.remove_prefix(option_at + 1);
    } else if ((option != '\0' && option_at + 1 == word.size()) ||
               word == "--check-hash-based-pycs") {
      ++index;
    }
    if (!word.starts_with('-') && !file_name(word).empty()) {
      word = file_name(word);
      word.remove_suffix(word.ends_with(".py") ? 3 : 0);
      return word;
    }
  }
  return program;
}

// Appends the start of `word`, with _ in place of each character that a shell would need quoted.
template <size_t Capacity>
void append_shell_safe(Text<Capacity>& path, std::string_view word) {
  constexpr size_t kLongest = 40;
  for (size_t index = 0; index < word.size() && index < kLongest; ++index) {
    const char letter = word[index];
    const bool plain = (letter >= '0' && letter <= '9') || letter == '.' || letter == '-' ||
                       ((letter | 0x20) >= 'a' && (letter | 0x20) <= 'z');
    path << (plain ? letter : '_');
  }
}

// The time is in UTC. Asking libc for local time would fix the time zone before the job can set it.
inline void append_date_and_time(Path& path) {
  using namespace std::chrono;
  const sys_seconds now{seconds(time(nullptr))};
  const year_month_day date{floor<days>(now)};
  const hh_mm_ss clock{now - floor<days>(now)};
  path.number(static_cast<int>(date.year()), 4);
  path.number(static_cast<unsigned>(date.month()), 2).number(static_cast<unsigned>(date.day()), 2);
  path << '-';
  path.number(clock.hours().count(), 2).number(clock.minutes().count(), 2);
  path.number(clock.seconds().count(), 2);
}

// Slurm counts an interactive shell as one step too. That is excluded here, because each command
// typed in it is a run of its own.
inline bool is_in_slurm_step() {
  return std::getenv("SLURM_JOB_ID") != nullptr && std::getenv("SLURM_STEP_ID") != nullptr &&
         std::getenv("SLURM_PTY_PORT") == nullptr;
}

using LaunchName = Text<96>;

// Empty outside Open MPI. Its own name for a job has only 16 bits that vary, and repeats wherever
// mpirun gets the same pid, as in containers. The random key of the job's transports does not.
inline LaunchName open_mpi_launch() {
  LaunchName name;
  const char* key = std::getenv("OMPI_MCA_orte_precondition_transports");
  if (std::getenv("OMPI_COMM_WORLD_RANK") != nullptr && key != nullptr) {
    uint64_t hash = 0xcbf29ce484222325;  // FNV-1a, so that the name does not give the key away
    for (const char letter : std::string_view(key)) {
      hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001b3;
    }
    (name << "mpi-").number(hash % 10'000'000'000, 10);
  }
  return name;
}

// The same for all tasks of one srun or mpirun, on all nodes; otherwise empty. Open MPI comes
// first, since in a Slurm job only its ranks on other nodes are in a step.
inline LaunchName launch_name() {
  LaunchName name = open_mpi_launch();
  const char* job = std::getenv("SLURM_JOB_ID");
  const char* step = std::getenv("SLURM_STEP_ID");
  if (name.view().empty() && job != nullptr && step != nullptr && is_in_slurm_step()) {
    append_shell_safe(name << "slurm-", job);
    append_shell_safe(name << '-', step);
  }
  return name;
}

inline bool is_launched_task() { return !launch_name().view().empty(); }

// The name to try first.
inline Path first_run_folder(std::string_view parent, std::span<const char* const> command) {
  Path path;
  path << parent << (parent.ends_with('/') ? "vramtap-" : "/vramtap-");
  append_shell_safe(path, program_name(command));
  path << '-' << launch_name().view();
  if (!is_launched_task()) {
    append_date_and_time(path);
  }
  return path;
}

// A folder in `parent` that does not exist yet; or the one that all tasks of a launcher share.
inline Path default_run_folder(std::string_view parent, std::span<const char* const> command) {
  const Path first = first_run_folder(parent, command);
  const bool is_shared = is_launched_task();
  Path unused = first;
  for (uint64_t number = 2; !is_shared && !unused.cut() && access(unused.c_str(), F_OK) == 0;
       ++number) {
    unused = first;
    (unused << '-').number(number);
  }
  return unused;
}

}  // namespace vramtap
