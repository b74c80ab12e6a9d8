// What each command prints for a person.
#pragma once

#include <string>

#include "tools/compare/fit.h"
#include "tools/compare/gates.h"
#include "tools/compare/interval.h"
#include "tools/compare/overview.h"

namespace vramtap::tools {

enum class Grouping : uint8_t { kLine, kModule, kRetainer };

struct TextOptions {
  bool brief = false;
  bool verdict_only = false;
  bool is_live = false;    // for `top`
  size_t top = 10;         // how many sites to list
  size_t top_of_many = 5;  // the same, below a table of many processes
  bool colour = false;
  Grouping by = Grouping::kLine;
};

// A card as it is now.
struct CardStatus {
  pb::Device device;
  pb::Card card;
};

std::string report_text(const Report& report, const RunOverview& overview,
                        const TextOptions& options);
std::string diff_text(const Diff& diff, const TextOptions& options);
std::string interval_text(const Interval& interval, const Report& from, const Report& to,
                          const TextOptions& options);
std::string fit_text(const Fit& fit, const TextOptions& options);
// Goes before the fit of a run that has trimmed traces.
std::string replayed_text(const Report& report);
std::string status_text(const std::vector<CardStatus>& cards);
// `diff` is null for a check. Otherwise print its rows first, since they show the cause.
std::string gate_text(const GateResult& gate, const Diff* diff, const TextOptions& options);
std::string reason_text(const Reason& reason);

}  // namespace vramtap::tools
