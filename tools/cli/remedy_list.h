// The value of fit --with.
#pragma once

#include <string>
#include <vector>

#include "tools/predict/remedies/remedy.h"

namespace vramtap::tools::cli {

// "free-dead, efficient-attention, …"
std::string remedy_names();

// Each text is a list, in any letter case. Throws std::invalid_argument.
Remedies parse_remedies(const std::vector<std::string>& texts);

}  // namespace vramtap::tools::cli
