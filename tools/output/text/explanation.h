// The parts of a text report. The page and the JSON take their sentences from here too.
#pragma once

#include <string>

#include "tools/compare/diff.h"
#include "tools/compare/overview.h"
#include "tools/predict/need.h"

namespace vramtap::tools {

struct Style {
  bool colour = false;
  std::string directory;  // the job's, from which files are named

  [[nodiscard]] std::string paint(std::string_view code, const std::string& text) const {
    return colour ? "\x1b[" + std::string(code) + "m" + text + "\x1b[0m" : text;
  }
  [[nodiscard]] std::string bold(const std::string& text) const { return paint("1", text); }
  // Empty if the body is.
  [[nodiscard]] std::string section(const std::string& title, const std::string& body) const {
    return body.empty() ? "" : "\n" + bold(title) + "\n" + body;
  }
};

// The parts of a verdict, which the page shares.
struct AccountRow {
  std::string name;
  std::optional<uint64_t> bytes;
  std::string remark;
  bool is_negative = false;
};
std::vector<AccountRow> account_rows(const CardAccount& account);  // the card is last
std::string oom_headline(const Failure& failure);
std::string request_place_text(const Failure& failure, const std::string& directory);
std::vector<std::string> postscripts_of(const Verdict& verdict);

std::string verdict_text(const Verdict& verdict, const Style& style);
std::string findings_text(const std::vector<Finding>& findings, const Style& style);

// What the trace's figures may be missing, in whole sentences.
std::vector<std::string> warnings_of(const Trace& trace);
std::string warning_text(const std::string& sentence, const Style& style);

// "at the peak", "at the end of step 5".
std::string instant_text(const ChosenInstant& instant, bool is_running);

// By line, largest first.
std::string sites_text(const std::vector<Site>& sites, size_t top, const Style& style);

// The end of a heading's line, and a table if there are several categories to tell apart.
std::string categories_text(const Categories& categories);

// These are empty if there is nothing to say, and have no heading.
std::string regions_text(const DeviceReport& device, size_t top);
std::string changed_regions_text(const PairDiff& pair, size_t top);
std::string steps_text(const DeviceReport& device);

// ---- By retainer and by module (retainers.cpp, modules.cpp). Largest first, with no heading.

std::string retainers_text(const DeviceReport& device, size_t top);
std::string modules_text(const DeviceReport& device, size_t top);
// Why a device's blocks have no retainers or modules.
std::string no_census_text(const DeviceReport& device);

// ---- These are empty if there is nothing to say, and have no heading (unused.cpp, overhead.cpp).

std::string unused_text(const DeviceReport& device, size_t top, const std::string& directory);
std::string jitted_call_text(const DeviceReport& device, const std::string& directory);
std::string overhead_text(const DeviceReport& device, size_t top, const std::string& directory);

// ---- A dry run (dry_run.cpp).

std::string dry_headline(const DryRun& dry);
// The headline, and then all that a reader should know. Empty for a run on a real card.
std::vector<std::string> dry_sentences(const DeviceReport& device, size_t most_lines);
std::string dry_text(const DeviceReport& device, size_t most_lines, const Style& style);

// ---- A need (need.cpp).

// "7.41 GiB", "7.20 GiB to 7.55 GiB", "7.20 GiB or more". Rounded so as to stay true.
std::string range_text(uint64_t bytes, const Margin& margin);

// "7.41 GiB", "at least 7.41 GiB", "between 6.90 GiB and 7.41 GiB". Rounded so as to stay true.
std::string required_text(const Required& required);

// One line of a report.
std::string need_line(const Need& need, const std::string& directory);
// For a need that has a card-sized part.
std::string card_sized_text(const Need::CardSized& card_sized, const std::string& directory);

std::string caveat_text(Caveat caveat, const DeviceReport& device);

// "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True", for a shell.
std::string setting_text(const std::string& settings);

// ---- Several processes (overview.cpp). These take the same room for any number of them.

// `shows_current` adds the figure as it stands.
std::string overview_text(const Report& report, const RunOverview& overview, bool shows_current,
                          const Style& style);

std::string missing_ranks_text(const Ranks& ranks);
// Empty if none is missing.
std::string missing_ranks_warning(const Ranks& ranks, const Style& style);

// One of each kind of finding and warning that `shown` does not have.
std::string elsewhere_text(const Report& report, const Trace& shown, Style style);

}  // namespace vramtap::tools
