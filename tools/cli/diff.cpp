#include "tools/cli/commands.h"
#include "tools/cli/console.h"
#include "tools/cli/output_file.h"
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
    ProcessReader first(earlier, before, selection, ReplayDepth::kNone);
    ProcessReader second(later, after, selection, ReplayDepth::kNone);
    write_diff_json(result, gate, first, second, print_result);
  } else {
    print_result(diff_text(result, style) + (gate ? "\n" + gate_text(*gate, &result, style) : ""));
  }
  return gate ? status_for(gate->result) : 0;
}

}  // namespace

int diff(const DiffOptions& options) {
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
