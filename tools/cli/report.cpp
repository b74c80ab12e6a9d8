#include <algorithm>

#include "tools/cli/commands.h"
#include "tools/cli/console.h"
#include "tools/cli/output_file.h"
#include "tools/compare/large_run.h"
#include "tools/output/html/page.h"
#include "tools/output/json/json.h"
#include "tools/output/text/explanation.h"
#include "tools/output/text/text.h"

namespace vramtap::tools::cli {
namespace {

constexpr size_t kSitesInBrief = 5;
constexpr size_t kSitesInFull = 15;

}  // namespace

int report(const ReportOptions& options) {
  Selection selection = options.selection;
  selection.at = parse_instant("--at", options.at);
  std::optional<OutputFile> html;
  if (options.html) {
    html.emplace(*options.html);
  }
  const Reading reading = options.brief ? Reading::kQuick : Reading::kWhole;
  Survey survey(selection);
  Run run = load_run(options.runs, reading,
                     html || !options.part.empty() ? load_trace
                     : options.json                ? survey.figures_loader()
                                                   : survey.loader(kFewEvents));
  const ReplayDepth depth = !options.part.empty()              ? ReplayDepth::kNone
                            : options.brief || options.verdict ? ReplayDepth::kSummary
                                                               : ReplayDepth::kReport;
  const Report result = options.json ? report_to_list(run, survey, depth)
                                     : report_to_show(run, survey, reading, depth);
  if (!options.part.empty()) {
    for (const DeviceReport* device : devices_of(result)) {
      print_result(sites_text(options.part == "added" ? device->added_sites : device->earlier_sites,
                              options.top.value_or(kSitesInBrief),
                              {.directory = device->process().directory()}));
    }
    return 0;
  }
  const auto has_verdict = [](const DeviceReport* device) { return device->verdict.has_value(); };
  if (options.verdict && std::ranges::none_of(devices_of(result), has_verdict)) {
    return kNothingToJudge;
  }
  const TextOptions style{.brief = options.brief,
                          .verdict_only = options.verdict,
                          .top = options.top.value_or(options.brief ? kSitesInBrief : kSitesInFull),
                          .top_of_many = options.top.value_or(kSitesInBrief),
                          .colour = stdout_takes_colour(),
                          .by = options.by};
  const RunOverview overview = overview_of(result, !options.brief);
  if (html) {
    html->write(report_html(result, overview));
    html->finish();
    return 0;
  }
  if (options.json) {
    write_report_json(result, overview, whole_processes(run, result, selection, depth), options.top,
                      print_result);
    return 0;
  }
  print_result(report_text(result, overview, style));
  return 0;
}

}  // namespace vramtap::tools::cli
