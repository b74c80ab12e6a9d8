#include <algorithm>

#include "tools/predict/trial.h"

namespace vramtap::tools {
namespace {

LeastCap descend(const ReplayLog& log, const AllocatorSettings& settings, CapScope scope,
                 SearchBudget& budget, uint64_t enough, uint64_t seed) {
  // The cost of setting a model up, in events.
  constexpr uint64_t kLeastWork = 1000;
  Trial trial = try_cap(log, settings, scope, kUnlimited, seed);
  LeastCap found{.uncapped = trial, .least = trial};
  while (found.bytes() > enough && trial.tightest.total() != 0) {
    if (budget.events < trial.work + kLeastWork) {
      found.is_finished = false;
      break;
    }
    budget.events -= trial.work + kLeastWork;
    const uint64_t cap = trial.tightest.total() - 1;
    if (budget.on_trial) {
      budget.on_trial(cap);
    }
    trial = try_cap(log, settings, scope, cap, seed);
    if (!trial.fits) {
      found.refused = trial.refused;
      found.fails_at = cap;
      break;
    }
    if (trial.tightest.total() < trial.risky_from) {
      found.least = trial;
    }
  }
  return found;
}

}  // namespace

LeastCap find_least_cap(const ReplayLog& log, const AllocatorSettings& settings, CapScope scope,
                        SearchBudget& budget, uint64_t enough) {
  constexpr uint64_t kOtherOrders = 3;
  const uint64_t before = budget.events;
  LeastCap worst = descend(log, settings, scope, budget, enough, 0);
  const uint64_t cost = before - budget.events;
  // Ties go by address, and the driver's addresses can only be guessed.
  const bool has_ties = log.requests != 0 && !settings.prefers_oldest && !settings.expandable;
  for (uint64_t seed = 1; has_ties && seed <= kOtherOrders && budget.events > cost; ++seed) {
    const LeastCap other = descend(log, settings, scope, budget, enough, seed);
    if (other.is_finished) {
      const uint64_t fails_at = std::min(worst.fails_at, other.fails_at);
      worst = other.bytes() > worst.bytes() ? other : worst;
      worst.fails_at = fails_at;
    }
  }
  return worst;
}

}  // namespace vramtap::tools
