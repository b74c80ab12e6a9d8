#include "proto/trace/size.h"
#include "tools/cli/commands.h"
#include "tools/cli/console.h"
#include "tools/load/run.h"
#include "tools/output/text/text.h"
#include "tools/output/text/words.h"

namespace vramtap::tools::cli {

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
  const Run run = load_run_to_judge(runs_to_judge(options.runs, false));
  const Report report = build_report(run, options.selection, ReplayDepth::kSummary);
  const GateResult gate = judge(report, limits);
  print_result(
      gate_text(gate, nullptr, {.top = options.top.value_or(5), .colour = stdout_takes_colour()}));
  return status_for(gate.result);
}

}  // namespace vramtap::tools::cli
