// What each command prints for a program. docs/json.md lists the keys, which are never removed.
#pragma once

#include "tools/output/text/text.h"

namespace vramtap::tools {

std::string report_json(const Report& report, const RunOverview& overview);
std::string diff_json(const Diff& diff, const std::optional<GateResult>& gate);
std::string fit_json(const Fit& fit);
std::string status_json(const std::vector<CardStatus>& cards);

}  // namespace vramtap::tools
