// Each command takes its parsed options and returns the exit status. What it throws is shown to the
// user, and ends the program with kBadInput.
#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "tools/compare/gates.h"
#include "tools/output/text/text.h"

namespace CLI {
class App;
}

namespace vramtap::tools::cli {

inline constexpr int kFailed = 1;
inline constexpr int kBadInput = 2;
inline constexpr int kNothingToJudge = 3;

inline int status_for(GateOutcome result) {
  return result == GateOutcome::kPassed   ? 0
         : result == GateOutcome::kFailed ? kFailed
                                          : kNothingToJudge;
}

// The value of an option, if it was given. An error names the option.
template <class Parse>
auto parse_option(const std::string& name, const std::optional<std::string>& text, Parse parse)
    -> std::optional<decltype(parse(*text))> {
  try {
    return text ? std::optional(parse(*text)) : std::nullopt;
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument(name + ": " + error.what());
  }
}

// If none is named, takes the newest run here, and prints its name.
std::vector<std::string> runs_to_judge(const std::vector<std::string>& named, bool is_json);

struct RunOptions {
  std::vector<std::string> command;
  std::optional<std::string> folder;
  std::optional<std::string> stacks;
  std::optional<std::string> retainers;
  std::optional<std::string> uses;
  std::optional<std::string> max_size;
  std::optional<std::string> limit;
  bool spill = false;
  bool force = false;
  bool append = false;
  bool quiet = false;

  bool dry = false;
  std::optional<std::string> gpu;
  std::optional<std::string> world_size;
  std::optional<std::string> steps;
  std::vector<std::string> writable;
};
int run(const RunOptions& options);

// What every command that reads a run has.
struct ReadOptions {
  std::vector<std::string> runs;
  Selection selection;
  std::optional<size_t> top;
  bool json = false;
  Grouping by = Grouping::kLine;
};

struct ReportOptions : ReadOptions {
  std::string at = "peak";
  std::optional<std::string> html;
  bool brief = false;
  bool verdict = false;  // for the collector: the OOM verdict alone, if there is one
  std::string part;      // for the Python package: only a region's added or earlier sites
};
int report(const ReportOptions& options);
ChosenInstant parse_instant(const std::string& option, const std::string& word);

struct ExportOptions : ReadOptions {
  std::string format;
  std::string output;
  std::optional<std::string> at;
};
int export_run(const ExportOptions& options);

struct DiffOptions : ReadOptions {
  std::string before;
  std::string after;
  std::optional<std::string> from;
  std::optional<std::string> to;
  std::optional<std::string> fail_above;
  std::optional<std::string> html;
};
int diff(const DiffOptions& options);

struct CheckOptions : ReadOptions {
  std::optional<std::string> max_allocated;
  std::optional<std::string> max_reserved;
  std::optional<std::string> max_footprint;
  bool no_growth = false;
  bool waits = false;
};
int check(const CheckOptions& options);

struct FitOptions : ReadOptions {
  std::optional<std::string> gpu;
  std::optional<std::string> free;
  std::optional<std::string> batch;
  std::vector<std::string> with;
};
int fit(const FitOptions& options);

struct TopOptions : ReadOptions {
  bool once = false;
};
int top(const TopOptions& options);

// With `serves`, it answers each line on stdin with one line of JSON.
int status(bool json, bool serves);

int doctor();
// What doctor() runs under the library.
int probe();

int lib();

// Prints a script for bash, zsh or fish, made from the command line's own definition.
int completion(const CLI::App& app, const std::string& shell);

}  // namespace vramtap::tools::cli
