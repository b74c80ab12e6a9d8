#include "tools/cli/commands.h"
#include "tools/cli/console.h"
#include "tools/cli/output_file.h"
#include "tools/compare/interval.h"
#include "tools/compare/large_run.h"
#include "tools/output/html/page.h"
#include "tools/output/json/json.h"
#include "tools/output/text/text.h"

namespace vramtap::tools::cli {
namespace {

// Nothing if it has first read more of a large run, and must be called again.
std::optional<int> print_diff(const DiffOptions& options, const std::optional<AllowedGain>& allowed,
                              Run& earlier, Run& later) {
  // Two runs do not share their pids.
  Selection selection = options.selection;
  selection.pid.reset();
  const Report before = build_report(earlier, selection);
  const Report after = build_report(later, selection);
  const Diff result = compare(before, after, options.selection.pid);
  const std::optional<GateResult> gate =
      allowed ? std::optional(judge(result, *allowed)) : std::nullopt;
  if (load_shown(result, gate, earlier, later)) {
    return std::nullopt;
  }
  const TextOptions style{
      .top = options.top.value_or(10), .colour = stdout_takes_colour(), .by = options.by};
  if (options.html) {
    OutputFile html(*options.html);
    html.write(diff_html(result, gate));
    html.finish();
  } else if (options.json) {
    write_diff_json(result, gate, selection, print_result);
  } else {
    print_result(diff_text(result, style) + (gate ? "\n" + gate_text(*gate, &result, style) : ""));
  }
  return gate ? status_for(gate->result) : 0;
}

int diff_instants(const DiffOptions& options) {
  Selection earlier = options.selection;
  Selection later = options.selection;
  earlier.at = parse_instant("--from", options.from.value_or("0s"));
  later.at = parse_instant("--to", options.to.value_or("exit"));
  const Run run =
      load_run(options.before.empty() ? std::vector<std::string>() : std::vector{options.before},
               Reading::kWhole);
  const Report from = build_report(run, earlier);
  const Report to = build_report(run, later);
  const Interval interval = compare_instants(from, to);
  print_result(options.json ? interval_json(interval, to)
                            : interval_text(interval, from, to,
                                            {.top = options.top.value_or(10),
                                             .colour = stdout_takes_colour(),
                                             .by = options.by}));
  return 0;
}

}  // namespace

int diff(const DiffOptions& options) {
  if (options.from || options.to) {
    return diff_instants(options);
  }
  if (options.after.empty()) {
    throw std::invalid_argument(
        "diff needs two runs, or one with two instants, as in: vramtap diff BEFORE AFTER; vramtap "
        "diff RUN --from step:10 --to step:20");
  }
  const auto allowed = parse_option("--fail-above", options.fail_above, parse_allowed_gain);
  const TraceLoader if_many = options.html ? load_trace : load_trimmed;
  const auto load = [&](const std::string& path) {
    return allowed ? load_run_to_judge({path}, if_many)
                   : load_run({path}, Reading::kWhole, if_many);
  };
  Run earlier = load(options.before);
  Run later = load(options.after);
  for (;;) {
    if (const std::optional<int> status = print_diff(options, allowed, earlier, later)) {
      return *status;
    }
  }
}

}  // namespace vramtap::tools::cli
