// Follows every thread of the job, and carries out what the rules decide.
#pragma once

#include <sys/types.h>

#include <map>
#include <optional>

#include "interpose/null_device/guard/rules.h"
#include "interpose/null_device/guard/tracee.h"

namespace vramtap::guard {

class Tracer {
 public:
  Tracer(pid_t command, Rules& rules);  // attaches to it

  // Returns when the command has ended. Its parent cannot see that before finish() is called.
  void follow_command();
  [[nodiscard]] bool has_survivors() const { return threads_.size() > 1; }
  // Follows the processes that outlive the command, until the last has gone.
  void finish();

 private:
  struct Thread {
    // Holds replaced paths. Below the stack pointer there may be no room, as in a Go program.
    uint64_t buffer = 0;
    std::optional<user_regs_struct> original;  // set while a changed call runs
  };

  bool handle_next_event(pid_t which, int options);  // as for waitpid(); false if there is none
  void on_call(pid_t id, Thread& thread);
  static void on_return(pid_t id, Thread& thread);

  pid_t command_;
  Rules& rules_;
  std::map<pid_t, Thread> threads_;
};

}  // namespace vramtap::guard
