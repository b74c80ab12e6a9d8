#pragma once

#include <csignal>

namespace vramtap::tools::cli {

// Those that can be caught, and that end a process which does not catch them.
inline sigset_t ending_signals() {
  sigset_t signals;
  sigfillset(&signals);
  for (const int number :
       {SIGKILL, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT, SIGCHLD, SIGURG, SIGWINCH}) {
    sigdelset(&signals, number);
  }
  return signals;
}

}  // namespace vramtap::tools::cli
