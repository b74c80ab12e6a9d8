// What each command prints for a program. docs/json.md lists the keys, which are never removed.
#pragma once

#include "tools/compare/fit.h"
#include "tools/compare/gates.h"
#include "tools/compare/interval.h"
#include "tools/compare/whole_processes.h"
#include "tools/output/text/text.h"

namespace vramtap::tools {

// Takes the text of a document, a piece at a time.
using JsonSink = std::function<void(std::string_view)>;

// With `top`, only that many sites are listed for each device.
void write_report_json(const Report& report, const RunOverview& overview,
                       WholeParts<ProcessReport> processes, std::optional<size_t> top,
                       const JsonSink& sink);
void write_diff_json(const Diff& diff, const std::optional<GateResult>& gate,
                     const Selection& selection, const JsonSink& sink);
std::string interval_json(const Interval& interval, const Report& report);
std::string fit_json(const Fit& fit);
std::string status_json(const std::vector<CardStatus>& cards);

}  // namespace vramtap::tools
