// The parts of a text report that explain it: the verdict, findings, categories, steps and sites.
#pragma once

#include <string>

#include "tools/compare/diff.h"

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
std::vector<std::string> postscripts_of(const Verdict& verdict);

std::string verdict_text(const Verdict& verdict, const Style& style);
std::string findings_text(const std::vector<Finding>& findings, const Style& style);

// What the trace's figures may be missing, in whole sentences.
std::vector<std::string> warnings_of(const Trace& trace);
std::string warning_text(const std::string& sentence, const Style& style);

// By line, largest first.
std::string sites_text(const std::vector<Site>& sites, size_t top, const Style& style);

// These are empty if there is nothing to say, and have no heading.
std::string regions_text(const DeviceReport& device, size_t top);
std::string changed_regions_text(const PairDiff& pair, size_t top);
std::string categories_text(const Categories& categories);
std::string steps_text(const DeviceReport& device);

}  // namespace vramtap::tools
