#pragma once

#include <csignal>

#include "proto/trace/file.h"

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

// A signal does not say whether it was sent to one process or to its whole group, as a notebook's
// interrupt is. The command is in the same group, so passing that on would deliver it twice. The
// witness is an idle process in the group. If it got the signal too, the signal went to the group.
class SignalWitness {
 public:
  // The signals of interest must be blocked. It ends when this process does.
  SignalWitness();

  [[nodiscard]] bool also_got(int signal) const;

 private:
  File socket_;
};

}  // namespace vramtap::tools::cli
