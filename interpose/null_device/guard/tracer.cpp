#include "interpose/null_device/guard/tracer.h"

#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include <climits>
#include <csignal>
#include <utility>

#include "interpose/null_device/guard/files.h"

namespace vramtap::guard {
namespace {

constexpr size_t kBufferBytes = size_t{2} * PATH_MAX;
constexpr int kEventStop = 128;  // PTRACE_EVENT_STOP

void skip_call(user_regs_struct& registers, long result) {
  registers.orig_rax = -1;
  registers.rax = result;
}

void call_mmap_instead(Tracee& tracee) {
  const long arguments[] = {
      0, kBufferBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0};
  tracee.registers.orig_rax = SYS_mmap;
  for (int position = 0; const long argument : arguments) {
    tracee.argument(position++) = argument;
  }
}

void replace_arguments(Tracee& tracee, const Decision& decision, uint64_t buffer) {
  for (const auto& [position, text] : decision.texts) {
    if (text.size() >= PATH_MAX) {
      fail(ENAMETOOLONG);
    }
    tracee.write(buffer, text + '\0');
    tracee.argument(position) = buffer;
    buffer += PATH_MAX;
  }
  for (const auto& [position, number] : decision.numbers) {
    tracee.argument(position) = number;
  }
}

// kill() would also find a zombie whose end the tracer has seen, and its parent has not.
bool is_still_traced(pid_t id) {
  siginfo_t ignored{};
  return waitid(P_PID, id, &ignored, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

pid_t thread_in_event(pid_t id) {
  unsigned long message = 0;
  ptrace(PTRACE_GETEVENTMSG, id, nullptr, &message);
  return static_cast<pid_t>(message);
}

}  // namespace

Tracer::Tracer(pid_t command, Rules& rules)
    : command_(command), rules_(rules), threads_{{command, {}}} {
  constexpr long kOptions = PTRACE_O_TRACESECCOMP | PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK |
                            PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC |
                            PTRACE_O_EXITKILL;
  checked(ptrace(PTRACE_SEIZE, command, nullptr, kOptions));
}

void Tracer::follow_command() {
  for (siginfo_t next{}; waitid(P_ALL, 0, &next, WEXITED | WNOWAIT | __WALL) == 0;) {
    const bool has_ended =
        next.si_code == CLD_EXITED || next.si_code == CLD_KILLED || next.si_code == CLD_DUMPED;
    if (next.si_pid == command_ && has_ended) {
      return;
    }
    handle_next_event(next.si_pid, WNOHANG);
  }
}

void Tracer::finish() {
  while (handle_next_event(-1, 0)) {
  }
}

bool Tracer::handle_next_event(pid_t which, int options) {
  int status = 0;
  const pid_t id = waitpid(which, &status, __WALL | options);
  if (id <= 0) {
    return false;
  }
  if (!WIFSTOPPED(status)) {
    threads_.erase(id);
    return true;
  }
  Thread& thread = threads_[id];
  const int event = status >> 16;
  long signal = 0;
  if (event == PTRACE_EVENT_SECCOMP) {
    on_call(id, thread);
  } else if (event == PTRACE_EVENT_EXEC) {
    thread = {};
    if (const pid_t former = thread_in_event(id); former != id) {
      threads_.erase(former);
    }
  } else if (event == kEventStop && WSTOPSIG(status) != SIGTRAP) {
    ptrace(PTRACE_LISTEN, id, nullptr, nullptr);  // stays stopped until SIGCONT
    return true;
  } else if (event != 0 && event != kEventStop) {
    // A child may have come and gone before its parent reports it.
    if (const pid_t child = thread_in_event(id); child > 0 && is_still_traced(child)) {
      threads_.try_emplace(child);
    }
  } else if (WSTOPSIG(status) == (SIGTRAP | 0x80)) {
    on_return(id, thread);
  } else if (event == 0) {
    signal = WSTOPSIG(status);
  }
  ptrace(thread.original ? PTRACE_SYSCALL : PTRACE_CONT, id, nullptr, signal);
  return true;
}

void Tracer::on_call(pid_t id, Thread& thread) {
  Tracee tracee = {id};
  if (ptrace(PTRACE_GETREGS, id, nullptr, &tracee.registers) != 0) {
    return;  // killed meanwhile
  }
  const user_regs_struct original = tracee.registers;
  try {
    const Decision decision = rules_.decide(tracee);
    if (decision.result) {
      skip_call(tracee.registers, *decision.result);
    } else if (decision.texts.empty()) {
      return;
    } else if (thread.buffer == 0) {
      call_mmap_instead(tracee);
      thread.original = original;
    } else {
      replace_arguments(tracee, decision, thread.buffer);
      thread.original = original;
    }
  } catch (const std::system_error& error) {
    tracee.registers = original;
    skip_call(tracee.registers, -error.code().value());
  }
  ptrace(PTRACE_SETREGS, id, nullptr, &tracee.registers);
}

// The compiler counts on a system call to leave its arguments in their registers.
void Tracer::on_return(pid_t id, Thread& thread) {
  auto registers = std::exchange(thread.original, std::nullopt);
  user_regs_struct now{};
  if (!registers || ptrace(PTRACE_GETREGS, id, nullptr, &now) != 0) {
    return;
  }
  if (thread.buffer != 0) {
    registers->rax = now.rax;
  } else if (const auto mapped = static_cast<long>(now.rax); mapped < 0) {
    // Before Linux 4.8 this stop comes ahead of the call, which must not run on its old path.
    skip_call(*registers, mapped);
  } else {
    constexpr int kInstructionBytes = 2;
    thread.buffer = mapped;
    registers->rax = registers->orig_rax;
    registers->rip -= kInstructionBytes;  // makes the call again
  }
  ptrace(PTRACE_SETREGS, id, nullptr, &*registers);
}

}  // namespace vramtap::guard
