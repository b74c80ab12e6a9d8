// `report --html` and `diff --html`: one file that needs nothing else.
#pragma once

#include "tools/compare/gates.h"
#include "tools/compare/overview.h"

namespace vramtap::tools {

std::string report_html(const Report& report, const RunOverview& overview);
std::string diff_html(const Diff& diff, const std::optional<GateResult>& gate);

}  // namespace vramtap::tools
