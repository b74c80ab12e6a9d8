#include "tools/cli/child.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "proto/trace/file.h"
#include "tools/cli/signals.h"

namespace vramtap::tools::cli {

Child::Child(const std::vector<std::string>& command) {
  std::vector<const char*> arguments(command.size() + 1);  // the last stays null
  std::ranges::transform(command, arguments.begin(), [](const auto& word) { return word.c_str(); });

  handled_ = ending_signals();
  sigaddset(&handled_, SIGCHLD);
  sigset_t inherited_mask;
  sigprocmask(SIG_BLOCK, &handled_, &inherited_mask);
  const auto inherited_action = std::signal(SIGCHLD, SIG_DFL);

  const pid_t parent = getpid();
  int ends[2];
  pid_ = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
  if (pid_ < 0) {
    throw std::system_error(errno, std::generic_category(), "cannot start a process");
  }
  if (pid_ == 0) {
    // SIGKILL cannot be passed on, and whoever sends it means the command.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) {
      raise(SIGKILL);
    }
    std::signal(SIGCHLD, inherited_action);
    sigprocmask(SIG_SETMASK, &inherited_mask, nullptr);
    execvp(arguments[0], const_cast<char* const*>(arguments.data()));
    const int error = errno;
    const bool told = write(ends[1], &error, sizeof error) == sizeof error;
    _exit(told && error == ENOENT ? 127 : 126);  // as a shell does
  }
  close(ends[1]);
  const File report(ends[0]);
  if (read(report.get(), &start_error_, sizeof start_error_) != sizeof start_error_) {
    start_error_ = 0;
  }
}

bool Child::has_ended(const std::function<void()>& check) const {
  // As pid 1 of a container, this process adopts every orphan.
  for (;;) {
    siginfo_t ended{};
    if (waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT) != 0 || ended.si_pid == 0) {
      return false;
    }
    if (ended.si_pid == pid_) {
      return true;
    }
    check();
    waitpid(ended.si_pid, nullptr, WNOHANG);
  }
}

void Child::wait(const std::function<void()>& check) {
  const SignalWitness witness;
  while (!has_ended(check)) {
    check();
    siginfo_t signal{};
    const timespec patience{.tv_sec = 1};
    if (sigtimedwait(&handled_, &signal, &patience) <= 0 || signal.si_signo == SIGCHLD) {
      continue;
    }
    const bool reached_both = witness.also_got(signal.si_signo) && getpgid(pid_) == getpgrp();
    if (!reached_both && signal.si_pid != pid_) {
      kill(pid_, signal.si_signo);
    }
  }
}

bool Child::has_succeeded() const {
  siginfo_t ended{};
  return waitid(P_PID, pid_, &ended, WEXITED | WNOWAIT) == 0 && ended.si_code == CLD_EXITED &&
         ended.si_status == 0;
}

void Child::end_likewise() const {
  int status = 0;
  waitpid(pid_, &status, 0);
  if (WIFSIGNALED(status)) {
    const rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, WTERMSIG(status));
    std::signal(WTERMSIG(status), SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &one, nullptr);
    raise(WTERMSIG(status));
  }
  // Pid 1 cannot be killed by its own signal.
  _exit(WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
}

}  // namespace vramtap::tools::cli
