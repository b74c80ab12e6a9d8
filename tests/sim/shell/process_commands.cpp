// Commands that do to the process what real jobs do: fork, exec, close descriptors, die.
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "shell/command.h"
#include "shell/io.h"

namespace shell {
namespace {

char** invocation = nullptr;
std::atomic<int> child_signals;

// The handler is installed at startup, so that `wait` also sees a signal caused by the first CUDA
// call.
[[gnu::constructor]] void count_child_signals() {
  std::signal(SIGCHLD, [](int /*signal*/) { ++child_signals; });
}

void check(long result, const Command& command) {
  if (result < 0) {
    fail(command.text() + ": " + std::strerror(errno));
  }
}

void run_child(long pid, const Command& command) {
  check(pid, command);
  if (pid == 0) {
    for (const Command& line : command.body) {
      run(line);
    }
    std::exit(0);
  }
  int status = 0;
  check(waitpid(static_cast<pid_t>(pid), &status, 0), command);
  const std::string ending = WIFEXITED(status) ? "exit " + std::to_string(WEXITSTATUS(status))
                                               : "signal " + std::to_string(WTERMSIG(status));
  print(command.text() + " -> " + ending);
}

void fork_child(const Command& command) { run_child(fork(), command); }

// Runs no fork handler.
void clone_child(const Command& command) {
  run_child(syscall(SYS_clone, SIGCHLD, nullptr, nullptr, nullptr, nullptr), command);
}

void exec_script(const Command& command) {
  const int script = open(command.word(1).c_str(), O_RDONLY | O_CLOEXEC);
  check(script, command);
  check(dup2(script, STDIN_FILENO), command);
  check(execv("/proc/self/exe", invocation), command);
}

void wait_for_any(const Command& /*command*/) {
  const pid_t pid = waitpid(-1, nullptr, WNOHANG);
  const std::string found = pid > 0 ? "reaped" : pid == 0 ? "running" : "no children";
  print("wait -> " + found + (child_signals > 0 ? ", SIGCHLD" : ", no SIGCHLD"));
}

void become_subreaper(const Command& command) { check(prctl(PR_SET_CHILD_SUBREAPER, 1), command); }

void close_all(const Command& command) { check(syscall(SYS_close_range, 3U, ~0U, 0U), command); }

void change_folder(const Command& command) { check(chdir(command.word(1).c_str()), command); }

void sleep_for(const Command& command) {
  std::this_thread::sleep_for(std::chrono::milliseconds(command.number(1)));
}

void say(const Command& command) { print(command.text(1)); }

void print_pid(const Command& /*command*/) { print("pid " + std::to_string(getpid())); }

void kill_self(const Command& /*command*/) { kill(getpid(), SIGKILL); }

void exit_normally(const Command& command) { std::exit(command.integer(1)); }

void exit_at_once(const Command& command) { _exit(command.integer(1)); }

constexpr PlainCommand kProcessCommands[] = {
    {"fork", fork_child},
    {"clone", clone_child},
    {"exec", exec_script},
    {"wait", wait_for_any},
    {"subreaper", become_subreaper},
    {"close-all", close_all},
    {"chdir", change_folder},
    {"sleep", sleep_for},
    {"say", say},
    {"pid", print_pid},
    {"kill", kill_self},
    {"exit", exit_normally},
    {"_exit", exit_at_once},
};

}  // namespace

std::span<const PlainCommand> process_commands() { return kProcessCommands; }

void remember_invocation(char** arguments) { invocation = arguments; }

}  // namespace shell
