#include "commands.h"

#include "harness.h"
#include "tools/output/export/formats.h"
#include "tools/output/html/page.h"
#include "tools/output/json/json.h"

namespace vramtap::fuzz {
namespace {

// C0 but for newline, DEL, and C1 as UTF-8 has it.
void insist_printable(const std::string& text) {
  uint8_t before = 0;
  for (const uint8_t byte : text) {
    if ((byte < 0x20 && byte != '\n') || byte == 0x7f || (before == 0xc2 && byte < 0xa0)) {
      write_file("rendered.txt", text);
      insist(false, "no control character in rendered.txt");
    }
    before = byte;
  }
}

void insist_json(const std::string& text) {
  insist(text.starts_with('{') && text.ends_with("}\n"), "a JSON object");
  insist_printable(text);
}

void render_report(const tools::Report& report) {
  const tools::RunOverview overview = tools::overview_of(report, true);
  insist_printable(tools::report_text(report, overview, {}));
  insist_printable(tools::report_text(report, overview, {.brief = true}));
  std::string json;
  tools::write_report_json(report, overview,
                           tools::whole_processes({}, report, {}, tools::ReplayDepth::kNone),
                           std::nullopt, [&](std::string_view text) { json += text; });
  insist_json(json);
  const tools::Limits limits{.allocated = 1, .reserved = 1, .footprint = 1, .no_growth = true};
  insist_printable(tools::gate_text(tools::judge(report, limits), nullptr, {}));
}

void render_diff(const tools::Report& before, const tools::Report& after) {
  const tools::Diff diff = tools::compare(before, after, std::nullopt);
  const tools::GateResult gate = tools::judge(diff, {.amount = 5, .out_of = 100});
  insist_printable(tools::diff_text(diff, {}) + tools::gate_text(gate, &diff, {}));
  std::string json;
  tools::write_diff_json(diff, gate, {}, [&](std::string_view text) { json += text; });
  insist_json(json);
}

void render_fit(const tools::Fit& fit) {
  insist_printable(tools::fit_text(fit, {}));
  insist_json(tools::fit_json(fit));
}

}  // namespace

void run_commands_on(const std::filesystem::path& file) {
  tools::Run whole;
  tools::Run quick;
  try {
    whole.traces.push_back(tools::load_trace(file, tools::Reading::kWhole));
    quick.traces.push_back(tools::load_trace(file, tools::Reading::kQuick));
  } catch (const trace::Error&) {
    return;
  }
  // Two instants of one trace differ enough to give a diff rows, and the input stays one file.
  if (!quick.traces.front().summary.devices().empty()) {
    pb::DeviceSummary& figures = *quick.traces.front().summary.mutable_devices(0);
    figures.mutable_at_peak()->Swap(figures.mutable_at_end());
  }
  std::map<uint64_t, tools::Report> reports;
  tools::Report& other = reports[8] = tools::build_report(quick, {});
  tools::Report& report = reports[16] = tools::build_report(whole, {}, tools::ReplayDepth::kFit);
  render_fit(tools::fit_run(report, tools::Target::card_of(uint64_t{8} << 30)));
  render_report(report);
  render_diff(other, report);
  tools::report_html(report, tools::overview_of(report, false));
  for (const tools::ExportFormat& format : tools::kExportFormats) {
    format.write(report, [](std::string_view /*bytes*/) {});
  }
  render_fit(tools::fit_batches(reports, std::nullopt, 64, {}));
}

}  // namespace vramtap::fuzz
