// The command of `vramtap run`, which should not be able to tell that it has a parent in between.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <functional>
#include <string>
#include <vector>

namespace vramtap::tools::cli {

class Child {
 public:
  // Starts the command with this process's environment.
  explicit Child(const std::vector<std::string>& command);

  // 0, or the errno that kept the command from starting.
  [[nodiscard]] int start_error() const { return start_error_; }
  [[nodiscard]] pid_t pid() const { return pid_; }

  // Passes signals on until the command has ended. Leaves it a zombie, from which its collector can
  // still read how it ended. Meanwhile calls `check` once a second, and before it reaps any other
  // child. That must not block.
  void wait(const std::function<void()>& check);
  [[nodiscard]] bool has_succeeded() const;

  // Reaps the command and ends this process in the same way: with its status, or by its signal.
  [[noreturn]] void end_likewise() const;

 private:
  [[nodiscard]] bool has_ended(const std::function<void()>& check) const;

  sigset_t handled_{};
  pid_t pid_ = -1;
  int start_error_ = 0;
};

}  // namespace vramtap::tools::cli
