#include "tools/cli/commands.h"
#include "tools/cli/console.h"
#include "tools/cli/output_file.h"
#include "tools/output/html/page.h"
#include "tools/output/json/json.h"
#include "tools/output/text/text.h"

namespace vramtap::tools::cli {

int diff(const DiffOptions& options) {
  const auto allowed = parse_option("--fail-above", options.fail_above, parse_allowed_gain);
  const auto load = [&](const std::string& path) {
    return allowed ? load_run_to_judge({path}) : load_run({path}, Reading::kWhole);
  };
  const Run earlier = load(options.before);
  const Run later = load(options.after);
  // Two runs do not share their pids.
  Selection selection = options.selection;
  selection.pid.reset();
  const Report before = build_report(earlier, selection);
  const Report after = build_report(later, selection);
  const Diff result = compare(before, after, options.selection.pid);
  const std::optional<GateResult> gate =
      allowed ? std::optional(judge(result, *allowed)) : std::nullopt;
  const TextOptions style{
      .top = options.top.value_or(10), .colour = stdout_takes_colour(), .by = options.by};
  if (options.html) {
    OutputFile html(*options.html);
    html.write(diff_html(result, gate));
    html.finish();
  } else {
    print_result(options.json ? diff_json(result, gate)
                              : diff_text(result, style) +
                                    (gate ? "\n" + gate_text(*gate, &result, style) : ""));
  }
  return gate ? status_for(gate->result) : 0;
}

}  // namespace vramtap::tools::cli
