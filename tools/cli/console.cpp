#include "tools/cli/console.h"

#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <system_error>
#include <utility>

#include "tools/output/text/words.h"

namespace vramtap::tools::cli {
namespace {

using namespace std::chrono_literals;

std::mutex progress_mutex;  // the ranks of a large run are read on several threads
auto progress_due = std::chrono::steady_clock::now() + 1s;
bool progress_is_shown = false;

void clear_progress() {
  if (std::exchange(progress_is_shown, false)) {
    std::fputs("\r\x1b[K", stderr);
  }
}

}  // namespace

void print_result(std::string_view text) {
  clear_progress();
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot write the output");
  }
}

void print_message(std::string_view text) {
  clear_progress();
  std::fprintf(stderr, "vramtap: %s\n", printable(text).c_str());
}

void show_progress(const std::function<std::string()>& text) {
  const std::lock_guard hold(progress_mutex);
  if (const auto now = std::chrono::steady_clock::now(); now >= progress_due) {
    progress_due = now + 200ms;
    progress_is_shown = isatty(STDERR_FILENO) != 0;
    if (progress_is_shown) {
      std::fprintf(stderr, "\rvramtap: %s\x1b[K", excerpt(text(), 70).c_str());
    }
  }
}

bool stdout_takes_colour() {
  const char* no_colour = std::getenv("NO_COLOR");
  const char* terminal = std::getenv("TERM");
  return isatty(STDOUT_FILENO) != 0 && (no_colour == nullptr || *no_colour == '\0') &&
         terminal != nullptr && std::string_view(terminal) != "dumb";
}

}  // namespace vramtap::tools::cli
