// What changed between two instants of one run.
#pragma once

#include "tools/compare/diff.h"

namespace vramtap::tools {

struct Interval {
  std::vector<PairDiff> pairs;
  Devices left_out;  // those that did not get to both instants
};

// Both reports are of the same run and selection, at other instants.
Interval compare_instants(const Report& from, const Report& to);

}  // namespace vramtap::tools
