// A diff grouped by the user's lines. The text, the JSON and the page share these parts.
#pragma once

#include "tools/compare/diff.h"

namespace vramtap::tools {

// The sites that end on one line and change in one direction.
struct ChangedLine {
  int64_t delta = 0;
  std::array<uint64_t, 2> counts{};
  std::vector<const SiteChange*> sites;  // largest change first
};

// By size of change.
std::vector<ChangedLine> fold(const PairDiff& pair);

// "more blocks: 2 → 4× float32[8, 256]".
std::string how_text(const ChangedLine& line);

const std::string& directory_of(const SiteChange& site, const PairDiff& pair);

// What either run's figures may be missing, in whole sentences.
std::vector<std::string> diff_warnings(const Diff& diff);

// Before and after, not yet made printable. Empty where a run has none.
std::array<std::string, 2> values_of(const Difference& difference, const PairDiff& pair);

// What else differs between the runs, in lines. Empty if nothing does.
std::string circumstances_text(const PairDiff& pair);

}  // namespace vramtap::tools
