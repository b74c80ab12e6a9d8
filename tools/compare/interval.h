// What changed between two instants of one run.
#pragma once

#include "tools/compare/diff.h"

namespace vramtap::tools {

// Both reports are of the same run and selection, at other instants. A device that did not get to
// both is left out.
std::vector<PairDiff> compare_instants(const Report& from, const Report& to);

}  // namespace vramtap::tools
