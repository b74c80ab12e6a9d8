#include <sys/ioctl.h>

#include <algorithm>
#include <thread>

#include "tools/cli/commands.h"
#include "tools/cli/console.h"
#include "tools/output/text/text.h"

namespace vramtap::tools::cli {
namespace {

// Overwrites the previous view in place. That does not flicker, and Ctrl-C has nothing to restore.
std::string as_screen(std::string_view text) {
  winsize window{};
  ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
  std::string screen = "\x1b[?7l\x1b[H";
  for (int row = 1; !text.empty() && (window.ws_row == 0 || row < window.ws_row); ++row) {
    const size_t end = std::min(text.find('\n'), text.size() - 1);
    screen.append(text.substr(0, end)).append("\x1b[K\n");
    text.remove_prefix(end + 1);
  }
  return screen + "\x1b[J\x1b[?7h";
}

}  // namespace

int top(const TopOptions& options) {
  using namespace std::chrono_literals;
  const bool repeats = !options.once && isatty(STDOUT_FILENO) != 0;
  Selection selection = options.selection;
  selection.at = {ReportedInstant::kExit};
  std::vector<std::string> paths = options.runs;
  for (;;) {
    const auto start = std::chrono::steady_clock::now();
    const Run run = load_run(paths, Reading::kQuick);
    if (paths.empty()) {  // stay with this run when a newer one starts
      paths = {std::filesystem::absolute(run.traces.front().path).parent_path()};
    }
    const Report report = build_report(run, selection);
    const std::string text = report_text(report, overview_of(report, false),
                                         {.brief = true,
                                          .is_live = true,
                                          .top = options.top.value_or(10),
                                          .top_of_many = options.top.value_or(5),
                                          .colour = stdout_takes_colour(),
                                          .by = options.by});
    print_result(repeats ? as_screen(text) : text);
    if (!repeats || std::ranges::none_of(run.traces, &Trace::is_running)) {
      return 0;
    }
    std::this_thread::sleep_for(
        std::max<std::chrono::nanoseconds>(1s, 4 * (std::chrono::steady_clock::now() - start)));
  }
}

}  // namespace vramtap::tools::cli
