// Whether a run is within its limits. output/text/gates.cpp has the words.
#pragma once

#include "tools/compare/diff.h"

namespace vramtap::tools {

// In rising order of precedence.
enum class GateOutcome : uint8_t { kPassed, kUndecided, kFailed };

// How much a peak may grow.
struct AllowedGain {
  uint64_t amount = 0;
  std::optional<uint64_t> out_of;  // if set, `amount` is a share of the earlier peak; else bytes

  [[nodiscard]] uint64_t bytes_for(uint64_t peak) const;
};

// "5%", or a size. Throws std::invalid_argument.
AllowedGain parse_allowed_gain(std::string_view text);

struct Limits {
  std::optional<uint64_t> allocated;
  std::optional<uint64_t> reserved;
  std::optional<uint64_t> footprint;
  bool no_growth = false;
};

struct Reason {
  // In the order of their outcomes.
  enum class Why : uint8_t {
    kWithin,      // `figure` peaked at `bytes`, within `limit`
    kGrewWithin,  // the allocated peak grew by `bytes`, within `limit`
    kEarlierOom,  // the earlier run of a diff died of an OOM
    kEndedBadly,
    kDry,
    kDryAndStopped,
    kSteady,
    kNoLoop,
    kNoLimit,

    kNoFootprint,   // the footprint has a limit, but is unknown
    kUpperBound,    // allocated is only an upper bound
    kInRange,       // a dry run's figure may be on either side of `limit`, within `margin`
    kGuessedOom,    // a dry run ran out of memory, perhaps only through a guessed size
    kDryRunFailed,  // which the job may not do on a real card
    kUnreadable,    // a file of the run could not be read; `problem` says why
    kIncomplete,
    kMissingRanks,  // `ranks` says which
    kNoAllocation,
    kMayGrow,
    kTooFewSteps,

    kAbove,
    kGrewAbove,
    kFatalOom,
    kKeepsGrowing,
  };
  Why why;
  std::string_view run;                  // in a diff, "earlier" or "later"
  const Trace* trace = nullptr;          // of the process that it is about, if any
  const DeviceReport* device = nullptr;  // that it is about, if any
  std::string_view figure;
  std::string_view problem;
  uint64_t bytes = 0;
  uint64_t limit = 0;
  Margin margin;
  const Ranks* ranks = nullptr;

  [[nodiscard]] GateOutcome outcome() const {
    return why >= Why::kAbove         ? GateOutcome::kFailed
           : why >= Why::kNoFootprint ? GateOutcome::kUndecided
                                      : GateOutcome::kPassed;
  }
};

struct GateResult {
  GateOutcome result = GateOutcome::kPassed;
  std::vector<Reason> reasons;

  void add(const Reason& reason) {
    reasons.push_back(reason);
    result = std::max(result, reason.outcome());
  }
};

GateResult judge(const Diff& diff, const AllowedGain& allowed);
GateResult judge(const Report& report, const Limits& limits);

}  // namespace vramtap::tools
