#include "collector/announce.h"

#include <spawn.h>
#include <spdlog/spdlog.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>

namespace vramtap::collector {
namespace {

bool is_quiet() {
  const char* value = std::getenv("VRAMTAP_QUIET");
  return value != nullptr && *value != '\0' && std::string_view(value) != "0";
}

bool failed(const pb::End& end) {
  // A launcher stops the healthy ranks with one of these when another has failed.
  const bool was_stopped = end.code() == SIGTERM || end.code() == SIGINT;
  return (end.how() == pb::End::EXIT && end.code() != 0) ||
         (end.how() == pb::End::SIGNAL && !was_stopped);
}

}  // namespace

void announce(const std::filesystem::path& trace, const pb::Process& process, const pb::End& end) {
  if (is_quiet() || (process.rank() != 0 && !failed(end))) {
    return;
  }
  // This program is PREFIX/lib/vramtap/vramtap-collector.
  std::error_code ignored;
  const std::filesystem::path self = std::filesystem::read_symlink("/proc/self/exe", ignored);
  const std::string program = self.parent_path().parent_path().parent_path() / "bin/vramtap";
  const char* arguments[] = {program.c_str(), "report", "--brief", "--", trace.c_str(), nullptr};

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  pid_t child = 0;
  const int error = posix_spawn(&child, program.c_str(), &actions, nullptr,
                                const_cast<char* const*>(arguments), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    spdlog::error("cannot run {}: {}. The trace is whole; read it with: vramtap report {}", program,
                  std::strerror(error), trace.string());
    return;
  }
  waitpid(child, nullptr, 0);
}

}  // namespace vramtap::collector
