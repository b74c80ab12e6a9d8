// Each command takes its parsed options and returns the exit status. What it throws is shown to the
// user, and ends the program with kBadInput.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/analysis/report.h"

namespace vramtap::cli {

inline constexpr int kBadInput = 2;
inline constexpr int kNothingToJudge = 3;

struct RunOptions {
  std::vector<std::string> command;
  std::optional<std::string> folder;
  std::optional<std::string> stacks;
  std::optional<std::string> max_size;
  bool force = false;
  bool append = false;
  bool quiet = false;
};
int run(const RunOptions& options);

struct ReportOptions {
  std::vector<std::string> runs;
  analysis::ReportOptions selection;
  std::string at = "peak";
  std::optional<size_t> top;
  bool brief = false;
  bool json = false;
  bool verdict = false;  // for the collector: the OOM verdict alone, if there is one
};
int report(const ReportOptions& options);

int status(bool json);

int lib();

}  // namespace vramtap::cli
