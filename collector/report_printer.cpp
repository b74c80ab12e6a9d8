#include "collector/report_printer.h"

#include <spawn.h>
#include <spdlog/spdlog.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>

#include "collector/job_stderr.h"
#include "proto/ring/switch.h"

namespace vramtap::collector {
namespace {

bool is_quiet() { return read_switch("VRAMTAP_QUIET") == Switch::kOn; }

bool failed(const pb::End& end) {
  // A launcher stops the healthy ranks with one of these when another has failed.
  const bool was_stopped = end.code() == SIGTERM || end.code() == SIGINT;
  return (end.how() == pb::End::EXIT && end.code() != 0) ||
         (end.how() == pb::End::SIGNAL && !was_stopped);
}

}  // namespace

bool ReportPrinter::wants_verdict() {
  reap(WNOHANG);
  return !is_quiet() && child_ == 0 && !verdict_given_;
}

void ReportPrinter::start_verdict() {
  child_ = start_report("--verdict");
  verdict_given_ = child_ == 0;
}

void ReportPrinter::print_summary(const pb::End& end) {
  reap(0);
  if (!is_quiet() && (is_first_rank_ || failed(end))) {
    child_ = start_report("--brief");
    reap(0);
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
