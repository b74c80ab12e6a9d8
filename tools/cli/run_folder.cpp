#include "tools/cli/run_folder.h"

#include <fcntl.h>

#include <algorithm>
#include <chrono>

#include "proto/ring/run_folder.h"
#include "proto/trace/rank.h"
#include "proto/trace/secrets.h"
#include "tools/cli/console.h"
#include "tools/cli/environment.h"
#include "tools/load/run.h"

namespace vramtap::tools::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* kTaskVariable = "VRAMTAP_TASK";

std::string own_task() {
  const std::optional<int> rank = trace::rank_in_environment().number;
  const std::string mpi(open_mpi_launch().view());
  return rank ? (mpi.empty() ? variable("SLURM_PROCID") : mpi) + "-" + std::to_string(*rank) : "";
}

// Where a trace waits until it is certain that it has been replaced.
fs::path aside(const fs::path& file) {
  return file.parent_path() / kReplacedFolder / file.filename();
}

// Moves its live file too. It never overwrites a trace, since a new one may have taken the name.
std::error_code move_trace(const fs::path& from, const fs::path& to) {
  std::error_code error;
  if (fs::exists(to, error)) {
    return std::make_error_code(std::errc::file_exists);
  }
  std::error_code ignored;
  fs::create_directory(to.parent_path(), ignored);
  fs::rename(from, to, error);
  fs::rename(trace::live_path_of(from), trace::live_path_of(to), ignored);
  return error;
}

void remove_trace(const fs::path& file) {
  std::error_code ignored;
  fs::remove(file, ignored);
  fs::remove(trace::live_path_of(file), ignored);
}

// A job may take minutes to write its first trace, so a run locks its folder from the start. Each
// task locks a different byte. Returns false if another run holds the same one.
bool mark_as_running(const File& folder, const std::string& task) {
  struct flock byte{.l_type = F_RDLCK,
                    .l_whence = SEEK_SET,
                    .l_start = static_cast<off_t>(std::hash<std::string>()(task) >> 2),
                    .l_len = 1};
  fcntl(folder.get(), F_OFD_SETLK, &byte);
  byte.l_type = F_WRLCK;
  return fcntl(folder.get(), F_OFD_GETLK, &byte) != 0 || byte.l_type == F_UNLCK;
}

fs::path claim_of(const fs::path& folder, const std::string& task) {
  return folder / (".task-" + task);
}

// False if the folder is another run's. If it cannot be made at all, the collector will say why.
bool claim(const fs::path& folder, const std::string& task) {
  std::error_code error;
  const bool is_made = fs::create_directory(folder, error);
  if (task.empty()) {
    return is_made || (error && error != std::errc::file_exists);
  }
  const File file(open(claim_of(folder, task).c_str(), O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  return file.is_open() || errno != EEXIST;
}

}  // namespace

bool has_running_command(const fs::path& folder) {
  const File opened(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  struct flock all{.l_type = F_WRLCK, .l_whence = SEEK_SET};
  return fcntl(opened.get(), F_OFD_GETLK, &all) == 0 && all.l_type != F_UNLCK;
}

RunFolder::RunFolder(const RunOptions& options)
    : task_(own_task()),
      start_unix_us_(std::chrono::system_clock::now().time_since_epoch() /
                     std::chrono::microseconds(1)) {
  const std::string inherited = variable("VRAMTAP_OUT");
  const bool is_set_by_user = !inherited.empty() && !inherited.ends_with(kChosenFolderMark);
  if (options.folder || (is_set_by_user && options.force)) {
    take_given(options.folder.value_or(with_home(inherited)), options);
  } else if (is_set_by_user) {
    path_ = fs::absolute(with_home(inherited));
    is_inherited_ = true;
  } else {
    take_new(trace::without_secrets(options.command));
  }
  std::error_code ignored;
  if (!fs::equivalent(path_ / "..", ".", ignored)) {
    note_run_here(path_, start_unix_us_);
  }
}

// Under a launcher every task runs this same command, and those that are late must not be refused.
bool RunFolder::is_of_another_task(const fs::path& file) const {
  const pb::Process process = process_of(file).value_or(pb::Process{});
  const auto value_of = [&](std::string_view name) -> std::string {
    const auto found = std::ranges::find(process.variables(), name, &pb::Variable::name);
    return found != process.variables().end() ? found->value() : "";
  };
  if (const std::string mpi(open_mpi_launch().view()); !mpi.empty()) {
    return value_of(kTaskVariable).starts_with(mpi + "-") && value_of(kTaskVariable) != task_;
  }
  // Under a bare LD_PRELOAD it was given no task.
  const bool is_this_task =
      value_of(kTaskVariable).empty()
          ? !process.has_rank() || task_.ends_with("-" + std::to_string(process.rank()))
          : value_of(kTaskVariable) == task_;
  return is_in_slurm_step() && value_of("SLURM_JOB_ID") == variable("SLURM_JOB_ID") &&
         value_of("SLURM_STEP_ID") == variable("SLURM_STEP_ID") && !task_.empty() && !is_this_task;
}

std::vector<fs::path> RunFolder::traces_of_other_runs() const {
  std::vector<fs::path> files = trace_files_in(path_);
  // Another task may have moved one aside since it was listed.
  std::erase_if(files, [&](const fs::path& file) {
    std::error_code ignored;
    return is_of_another_task(file) || !fs::exists(file, ignored);
  });
  return files;
}

void RunFolder::take_given(const std::string& name, const RunOptions& options) {
  std::error_code ignored;
  if (name.empty()) {
    throw std::invalid_argument("-o needs the name of a folder.");
  }
  if (fs::exists(name, ignored) && !fs::is_directory(name, ignored)) {
    throw std::invalid_argument(name + " is not a folder. Give -o another name.");
  }
  path_ = fs::absolute(name);
  // So that a gate can tell a job that never used CUDA from a mistyped name. If this fails, the
  // collector will say why.
  fs::create_directories(path_, ignored);
  mark_ = File(open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  const bool is_alone = mark_as_running(mark_, task_);
  if (options.append) {
    return;
  }
  const std::vector<fs::path> others = traces_of_other_runs();
  if (!others.empty() && !options.force) {
    throw std::invalid_argument(name +
                                " holds another job's traces. Add --force to replace them or "
                                "--append to join them, or give -o another name.");
  }
  if (!is_alone || std::ranges::any_of(others, [](const fs::path& file) {
        return trace::is_being_written(File(open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)));
      })) {
    throw std::invalid_argument(name +
                                " belongs to a job that is still running, which --force does not "
                                "replace. Wait for it, join it with --append, or give -o another "
                                "name.");
  }
  is_forced_ = options.force;
  for (const fs::path& file : others) {
    // A trace of that name that is already set aside is from an even older run.
    if (fs::exists(file, ignored) && fs::exists(aside(file), ignored)) {
      remove_trace(aside(file));
    }
    if (const std::error_code error = move_trace(file, aside(file)); !error) {
      replaced_.push_back(file);
    } else if (fs::exists(file, ignored)) {
      throw std::invalid_argument("cannot replace " + file.string() + ": " + error.message() +
                                  ". Give -o another name.");
    }
  }
}

// It is made at once, so that two runs that start in the same second cannot both take it.
void RunFolder::take_new(const std::vector<std::string>& command) {
  std::vector<const char*> words(command.size());
  std::ranges::transform(command, words.begin(), [](const auto& word) { return word.c_str(); });
  const std::string first(first_run_folder(fs::current_path().string(), words).view());
  path_ = first;
  for (int number = 2; !traces_of_other_runs().empty() || !claim(path_, task_); ++number) {
    path_ = first + "-" + std::to_string(number);
  }
  is_new_ = true;
}

void RunFolder::put_in_environment() const {
  setenv("VRAMTAP_OUT", (path_.string() + (is_inherited_ ? "" : kChosenFolderMark)).c_str(), 1);
  if (is_launched_task()) {
    setenv(kTaskVariable, task_.c_str(), 1);
  }
}

void RunFolder::finish(bool succeeded) {
  std::error_code ignored;
  const std::vector<fs::path> files = trace_files_in(path_);
  const bool is_empty = files.empty();
  // An older trace is one that another task has put back, or has yet to move.
  const auto is_new = [&](const fs::path& file) {
    return process_of(file).value_or(pb::Process{}).start_unix_us() >= start_unix_us_;
  };
  if (is_forced_ && (succeeded || std::ranges::any_of(files, is_new))) {
    std::ranges::for_each(trace_files_in(path_ / kReplacedFolder), remove_trace);
    replaced_.clear();
  }
  bool all_are_back = true;
  for (const fs::path& file : replaced_) {
    all_are_back &= !move_trace(aside(file), file);
  }
  fs::remove(path_ / kReplacedFolder, ignored);  // if it is empty
  if (!replaced_.empty()) {
    print_message("the command failed without a trace, so the earlier traces are kept." +
                  (all_are_back ? ""
                                : " Those that could not be moved back are in " +
                                      (path_ / kReplacedFolder).string() + "."));
  } else if (is_empty) {
    note_run_here(path_, start_unix_us_);
  }
  // Under a launcher the claim stays, so that all tasks pick the same folder for their next run.
  if (is_new_ && is_empty && !is_launched_task()) {
    fs::remove(claim_of(path_, task_), ignored);
    fs::remove(path_, ignored);
  }
}

}  // namespace vramtap::tools::cli
