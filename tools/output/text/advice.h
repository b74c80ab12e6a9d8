// The words for each finding, cause and remedy: what is so, and what to do about it.
#pragma once

#include <string>
#include <vector>

#include "tools/report/report.h"

namespace vramtap::tools {

struct Advice {
  std::string message;
  std::string remedy;
  std::vector<std::string> evidence;  // the places that it is about, in words
};

// `directory` is the job's, from which files are named.
Advice advise(const Finding& finding, const std::string& directory);
Advice advise(const OomCause& cause, const Verdict& verdict, const std::string& directory);

// ---- Retainers (retainers.cpp).

// "1.69 GiB is kept by embeddings[*]: 36 views, each of 1/256 of its block.", and who else keeps
// it.
std::string kept_text(const KeptGroup& kept);
// The same with no figures: "It is kept by embeddings[*]…".
std::string kept_by_text(const KeptGroup& kept);
// What to change: "metrics.history".
std::string variable_text(const KeptGroup& kept);
// Empty if dropping it is all that there is to say.
std::string release_text(const KeptGroup& kept);

// "The peak would be about 1.20 GiB.", after a space. Empty if nothing is predicted.
std::string prediction_text(const FindingBase& finding);

// ---- Dead memory (unused.cpp).

// `remedy` is that of a finding that knows more, or empty.
Advice dead_memory_advice(const DeadMemory& finding, const std::string& remedy,
                          const std::string& directory);
// For one of a DeadMemory's `known_as`.
inline Finding as_finding(const decltype(DeadMemory::known_as)::value_type& known) {
  return std::visit([](const auto& kind) { return Finding(kind); }, known);
}

// ---- CUDA's overhead (overhead.cpp).

Advice wording(const Overhead& finding);

// ---- Memory that grows (growth.cpp).

Advice wording(const Leak& leak);
Advice wording_at_oom(const GrewUntilOom& cause);
// "8.00 MiB a step", or "1.20 GiB a minute" where the steps are not known.
std::string pace_text(const Leak& leak);
// The line and its callers: the line of a helper function says little without them.
std::string leak_place_text(const Leak& leak, const std::string& directory);
// What rose, why that proves nothing, and what would settle it. Starts in lower case.
std::string doubt_text(const Doubt& doubt, const std::string& directory);

}  // namespace vramtap::tools
