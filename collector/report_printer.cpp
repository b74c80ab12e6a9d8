#include "collector/report_printer.h"

#include <fcntl.h>
#include <spawn.h>
#include <spdlog/spdlog.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>

#include "collector/job_stderr.h"
#include "proto/ring/switch.h"
#include "proto/trace/file.h"
#include "proto/trace/rank.h"

namespace vramtap::collector {
namespace {

bool is_quiet() { return read_switch("VRAMTAP_QUIET") == Switch::kOn; }

bool failed(const pb::End& end) {
  // A launcher stops the healthy ranks with one of these when another has failed.
  const bool was_stopped = end.code() == SIGTERM || end.code() == SIGINT;
  return (end.how() == pb::End::EXIT && end.code() != 0) ||
         (end.how() == pb::End::SIGNAL && !was_stopped);
}

std::string summary_list_path() {
  const char* path = std::getenv(kSummaryListVariable);
  return path != nullptr ? path : "";
}

// It is opened for each entry, since a descriptor that was kept would outlive a killed `vramtap
// run`. O_PATH, so that a file which proves to be some other is never opened.
File open_summary_list() {
  const File place(open(summary_list_path().c_str(), O_PATH | O_CLOEXEC));
  const std::string link = "/proc/self/fd/" + std::to_string(place.get());
  std::error_code ignored;
  const bool is_list = std::filesystem::read_symlink(link, ignored) ==
                       fmt::format("/memfd:{} (deleted)", summary_list_name().view());
  return File(is_list ? open(link.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC) : -1);
}

std::string list_entry(ListEntry entry, const std::filesystem::path& trace) {
  return static_cast<char>(entry) + trace.string() + '\0';
}

}  // namespace

ReportPrinter::ReportPrinter(std::filesystem::path trace, const pb::Process& process)
    : trace_(std::move(trace)),
      parent_(process.parent()),
      is_first_rank_(process.rank() == 0 && !trace::rank_in_environment().is_left_to_reader) {
  if (!is_quiet()) {
    tell_run(ListEntry::kStarted);
  }
}

bool ReportPrinter::tell_run(ListEntry entry) const {
  const std::string text = list_entry(entry, trace_);
  return write(open_summary_list().get(), text.data(), text.size()) == std::ssize(text);
}

// True if the job is the command of a `vramtap run`, and the only process in its list. There is
// then nothing to wait for, and the summary goes to the job's own stderr before the job is seen to
// end.
bool ReportPrinter::is_whole_run(const pb::End& end) const {
  std::error_code ignored;
  return end.how() != pb::End::EXEC &&
         summary_list_path().starts_with(fmt::format("/proc/{}/", parent_)) &&
         std::filesystem::file_size(summary_list_path(), ignored) ==
             list_entry(ListEntry::kStarted, trace_).size();
}

bool ReportPrinter::wants_verdict() {
  reap(WNOHANG);
  return !is_quiet() && child_ == 0 && !verdict_given_;
}

void ReportPrinter::start_verdict() {
  child_ = start_report("--verdict");
  verdict_given_ = child_ == 0;
}

void ReportPrinter::print_summary(const pb::Summary& summary) {
  reap(0);
  if (is_quiet() || !(is_first_rank_ || failed(summary.end()))) {
    return;
  }
  if (is_whole_run(summary.end()) || !tell_run(ListEntry::kWantsSummary)) {
    child_ = start_report("--brief");
    reap(0);
  } else if (summary.failure_count() != 0 && !verdict_given_) {
    tell_run(ListEntry::kWantsVerdict);
  }
}

void ReportPrinter::reap(int options) {
  constexpr int kNothingToJudge = 3;
  if (int status = 0; child_ != 0 && waitpid(child_, &status, options) != 0) {
    child_ = 0;
    verdict_given_ |= !WIFEXITED(status) || WEXITSTATUS(status) != kNothingToJudge;
  }
}

pid_t ReportPrinter::start_report(const char* option) const {
  // This program is PREFIX/lib/vramtap/vramtap-collector.
  std::error_code ignored;
  const std::filesystem::path self = std::filesystem::read_symlink("/proc/self/exe", ignored);
  const std::string program = self.parent_path().parent_path().parent_path() / "bin/vramtap";
  const char* arguments[] = {program.c_str(), "report", option, "--", trace_.c_str(), nullptr};

  const ScopedJobStderr borrowed;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  pid_t child = 0;
  const int error = posix_spawn(&child, program.c_str(), &actions, nullptr,
                                const_cast<char* const*>(arguments), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    spdlog::error("cannot run {}: {}. The trace is whole; read it with: vramtap report {}", program,
                  std::strerror(error), trace_.string());
    return 0;
  }
  return child;
}

}  // namespace vramtap::collector
