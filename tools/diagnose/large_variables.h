// The variables that are worth naming when no finding does.
#pragma once

#include "tools/attribute/retainers.h"
#include "tools/diagnose/thresholds.h"

namespace vramtap::tools {

// Leaves out those of the categories before `first`. A model's weights, for one, are spread over
// many variables, and their category says all that there is to say.
inline std::vector<KeptGroup> large_variables(const Blocks& blocks, Category first) {
  constexpr size_t kMostNamed = 2;
  const uint64_t least = threshold::kNamedRetainer.of(add_up(blocks).total());
  std::vector<KeptGroup> variables = kept_groups(blocks, GroupBy::kVariable);
  std::erase_if(variables,
                [&](const KeptGroup& kept) { return kept.bytes < least || kept.category < first; });
  variables.resize(std::min(variables.size(), kMostNamed));
  return variables;
}

}  // namespace vramtap::tools
