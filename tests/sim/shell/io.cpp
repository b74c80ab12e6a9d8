#include "shell/io.h"

#include <unistd.h>

#include <cerrno>
#include <cstdio>

namespace shell {

std::optional<std::string> read_line() {
  static std::string pending;
  while (pending.find('\n') == std::string::npos) {
    char buffer[4096];
    const ssize_t count = TEMP_FAILURE_RETRY(read(STDIN_FILENO, buffer, sizeof buffer));
    if (count > 0) {
      pending.append(buffer, count);
    } else if (pending.empty()) {
      return std::nullopt;
    } else {
      pending += '\n';
    }
  }
  std::string line = pending.substr(0, pending.find('\n'));
  pending.erase(0, line.size() + 1);
  return line;
}

void print(const std::string& line) {
  const std::string text = line + '\n';
  if (TEMP_FAILURE_RETRY(write(STDOUT_FILENO, text.data(), text.size())) < 0) {
    fail("cannot write to stdout");
  }
}

void fail(const std::string& message) {
  dprintf(STDERR_FILENO, "cuda-shell: %s\n", message.c_str());
  _exit(2);
}

}  // namespace shell
