// Finds the least cap above which a log always fits.
//
// Bisection would not do: a smaller cap empties the cache at other moments, so a run may fit in it
// and fail in a larger one. But every cap from what a trial held at most, up to its own cap, gives
// the same run. So the search starts with no cap, and each trial sets the cap one byte below what
// the last one held, until a trial fails.
#pragma once

#include <functional>

#include "tools/predict/trial.h"

namespace vramtap::tools {

// Told of each cap that is tried, to show progress.
using OnTrial = std::function<void(uint64_t cap)>;

struct SearchBudget {
  uint64_t events;  // that may still be played
  OnTrial on_trial;
};

struct LeastCap {
  Trial uncapped;
  Trial least;                         // `least.tightest` is the answer
  std::optional<ReplayEvent> refused;  // the request that failed just below that
  uint64_t fails_at = 0;               // the likeliest cap to fail, of those just below
  bool is_finished = true;             // otherwise the budget ran out, and it may fit in less

  [[nodiscard]] uint64_t bytes() const { return least.tightest.total(); }
};

// Stops early if it finds that the log fits in `enough` bytes.
LeastCap find_least_cap(const ReplayLog& log, const AllocatorSettings& settings, CapScope scope,
                        SearchBudget& budget, uint64_t enough = 0);

}  // namespace vramtap::tools
