#pragma once

#include "tools/output/json/parts.h"

namespace vramtap::tools {

// The causes of OOMs come first.
Json findings_json(const ProcessReport& report);

}  // namespace vramtap::tools
