// A signal does not say whether it was sent to one process or to its whole group, as a notebook's
// interrupt is. The command is in the same group, so passing that on would deliver it twice. The
// witness is an idle process in the group. If it got the signal too, the signal went to the group.
#pragma once

#include <csignal>

#include "proto/trace/file.h"

namespace vramtap::tools::cli {

class SignalWitness {
 public:
  // The signals of interest must be blocked. It ends when this process does.
  SignalWitness();

  [[nodiscard]] bool also_got(int signal) const;

 private:
  File socket_;
};

}  // namespace vramtap::tools::cli
