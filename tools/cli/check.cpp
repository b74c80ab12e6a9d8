#include <algorithm>
#include <thread>

#include "proto/trace/size.h"
#include "tools/cli/commands.h"
#include "tools/cli/console.h"
#include "tools/cli/run_folder.h"
#include "tools/load/run.h"
#include "tools/output/text/text.h"
#include "tools/output/text/words.h"

namespace vramtap::tools::cli {
namespace {

// It reads what `top` reads, so following a week's run costs no more than a minute's.
void wait_for_verdict(const std::vector<std::string>& paths, const Selection& selection,
                      const Limits& limits) {
  using namespace std::chrono_literals;
  for (;;) {
    const auto start = std::chrono::steady_clock::now();
    const bool may_go_on = std::ranges::any_of(paths, has_running_command);
    const bool has_no_trace = may_go_on && std::ranges::any_of(paths, [](const std::string& path) {
                                return has_running_command(path) && trace_files_in(path).empty();
                              });
    const Run run = has_no_trace ? Run{} : load_run(paths, Reading::kQuick);
    if ((!may_go_on && std::ranges::none_of(run.traces, &Trace::is_running)) ||
        (!has_no_trace &&
         judge(build_report(run, selection), limits).result == GateOutcome::kFailed)) {
      return;
    }
    std::this_thread::sleep_for(
        std::max<std::chrono::nanoseconds>(250ms, 4 * (std::chrono::steady_clock::now() - start)));
  }
}

}  // namespace

std::vector<std::string> runs_to_judge(const std::vector<std::string>& named, bool is_json) {
  if (!named.empty()) {
    return named;
  }
  const std::string newest = newest_run_here(WhichRuns::kAllRuns);
  const std::string sentence = "Judging " + shell_word(newest) + ", the newest run here.";
  if (is_json) {
    print_message(sentence);
  } else {
    print_result(sentence + "\n");
  }
  return {newest};
}

int check(const CheckOptions& options) {
  const Limits limits{
      .allocated = parse_option("--max-allocated", options.max_allocated, parse_size),
      .reserved = parse_option("--max-reserved", options.max_reserved, parse_size),
      .footprint = parse_option("--max-footprint", options.max_footprint, parse_size),
      .no_growth = options.no_growth};
  const std::vector<std::string> paths = runs_to_judge(options.runs, false);
  if (options.waits) {
    wait_for_verdict(paths, options.selection, limits);
  }
  const Run run = load_run_to_judge(paths);
  const Report report = build_report(run, options.selection, ReplayDepth::kSummary);
  const GateResult gate = judge(report, limits);
  print_result(
      gate_text(gate, nullptr, {.top = options.top.value_or(5), .colour = stdout_takes_colour()}));
  return status_for(gate.result);
}

}  // namespace vramtap::tools::cli
