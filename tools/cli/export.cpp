#include <algorithm>

#include "tools/cli/commands.h"
#include "tools/cli/console.h"
#include "tools/cli/output_file.h"
#include "tools/output/export/formats.h"
#include "tools/output/text/explanation.h"
#include "tools/output/text/names.h"

namespace vramtap::tools::cli {

int export_run(const ExportOptions& options) {
  const ExportFormat& chosen =
      *std::ranges::find(kExportFormats, options.format, &ExportFormat::name);
  if (options.at && !chosen.is_of_instant) {
    throw std::invalid_argument(
        "--at is for --format pprof. The other formats hold the whole run.");
  }
  Selection selection = options.selection;
  selection.at = parse_instant("--at", options.at.value_or("peak"));
  OutputFile file(options.output);
  const Run run = load_run(options.runs, Reading::kWhole);
  const Report result = build_report(run, selection);
  if (result.processes.empty()) {
    throw std::invalid_argument("this run has no trace to export. Did the job use CUDA?");
  }
  chosen.write(result, [&](std::string_view bytes) { file.write(bytes); });
  for (const std::string& problem : result.problems) {
    print_message("Left out: " + problem);
  }
  for (const ProcessReport& process : result.processes) {
    if (process.dry) {
      print_message(process_text(process.trace) + ": " + dry_headline(*process.dry));
    }
    for (const std::string& warning : warnings_of(process.trace)) {
      print_message(process_text(process.trace) + ": " + warning);
    }
  }
  if (chosen.is_of_instant && devices_of(result).size() > 1) {
    print_message(
        "pprof adds up processes and devices, whose instants differ. Choose one with --rank, --pid "
        "or --device.");
  }
  file.finish();
  return 0;
}

}  // namespace vramtap::tools::cli
