// The top of a report on several processes. Its length does not depend on their number.
#pragma once

#include "tools/compare/overview.h"
#include "tools/output/text/explanation.h"

namespace vramtap::tools {

// `shows_current` adds the figure as it stands.
std::string overview_text(const Report& report, const RunOverview& overview, bool shows_current,
                          const Style& style);

std::string missing_ranks_text(const Ranks& ranks);
// Empty if none is missing.
std::string missing_ranks_warning(const Ranks& ranks, const Style& style);

// One of each kind of finding and warning that `shown` does not have.
std::string elsewhere_text(const Report& report, const Trace& shown, Style style);

}  // namespace vramtap::tools
