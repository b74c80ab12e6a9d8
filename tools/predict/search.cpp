#include <algorithm>

#include "tools/predict/trial.h"

namespace vramtap::tools {
namespace {

// Ties between free blocks go by address, and the driver's addresses can only be guessed.
bool has_ties(const ReplayLog& log, const AllocatorSettings& settings) {
  return log.requests != 0 && !settings.prefers_oldest && !settings.expandable;
}

void widen_to(uint64_t other, uint64_t own, Margin& margin) {
  margin.below = std::max(margin.below, own - std::min(own, other));
  margin.above = std::max(margin.above, other - std::min(own, other));
}

LeastCap descend(const ReplayLog& log, const AllocatorSettings& settings, CapScope scope,
                 SearchBudget& budget, uint64_t enough, AddressOrder order) {
  // The cost of setting a model up, in events.
  constexpr uint64_t kLeastWork = 1000;
  FallingTrials trials(log, settings, scope, order);
  Trial trial = trials.try_cap(kUnlimited);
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
    trial = trials.try_cap(cap);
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
  LeastCap worst = descend(log, settings, scope, budget, enough, {});
  const uint64_t cost = before - budget.events;
  for (uint64_t seed = 1; has_ties(log, settings) && seed <= kOtherOrders && budget.events > cost;
       ++seed) {
    const LeastCap other = descend(log, settings, scope, budget, enough, {seed});
    if (other.is_finished) {
      const uint64_t fails_at = std::min(worst.fails_at, other.fails_at);
      worst = other.bytes() > worst.bytes() ? other : worst;
      worst.fails_at = fails_at;
    }
  }
  return worst;
}

std::optional<AddressMargins> try_address_orders(const ReplayLog& log, const LeastCap& found,
                                                 SearchBudget budget) {
  constexpr uint64_t kOrders = 24;
  constexpr uint64_t kFewestOrders = 4;
  AddressMargins margins;
  for (uint64_t seed = 1; has_ties(log, log.settings) && seed <= kOrders; ++seed) {
    const LeastCap other = descend(log, log.settings, CapScope::kDevice, budget, 0, {seed, true});
    if (!other.is_finished) {
      return seed > kFewestOrders ? std::optional(margins) : std::nullopt;
    }
    widen_to(other.uncapped.tightest.pool, found.uncapped.tightest.pool, margins.reserved);
    widen_to(other.bytes(), found.bytes(), margins.required);
  }
  return margins;
}

}  // namespace vramtap::tools
