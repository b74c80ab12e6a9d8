// Three ways to play a log: as it was recorded (audit.cpp), under one cap (trial.cpp), and under
// one cap after another (search.cpp).
#pragma once

#include <functional>

#include "tools/predict/need.h"
#include "tools/predict/replay_log.h"

namespace vramtap::tools {

// What the cap is on.
enum class CapScope : uint8_t {
  kPool,         // the modelled pool alone, as a memory fraction caps it
  kDevice,       // all, with pools that have no model as large as they were recorded
  kDeviceInUse,  // all, with those pools at only what they had in use
};

struct Trial {
  bool fits = true;
  // The most that was held. Every cap from there up to this one gives the very same run.
  CardUse tightest;
  // The trace knows only roughly when CUDA loaded a kernel, and the pool makes no room for one.
  // With this cap or a higher one, the cache might be in the kernel's way.
  uint64_t risky_from = kUnlimited;
  uint64_t held_at_last_load = 0;  // the most that was held while overhead grew
  uint64_t allocated_peak = 0;
  ReplayEvent refused{};
  uint64_t work = 0;  // how many events were played
};

Trial try_cap(const ReplayLog& log, const AllocatorSettings& settings, CapScope scope, uint64_t cap,
              AddressOrder order = {});

// Trials under caps that only fall. Each is the same as the one before until that held more than
// the new cap, so it starts from a copy made shortly before then.
class FallingTrials {
 public:
  FallingTrials(const ReplayLog& log, const AllocatorSettings& settings, CapScope scope,
                AddressOrder order);
  ~FallingTrials();

  Trial try_cap(uint64_t cap);

 private:
  struct Copy;
  const ReplayLog& log_;
  std::vector<Copy> copies_;
};

// Replays a run as it was recorded, to learn how far the model can be trusted.
// No setting shows how the allocator breaks ties between free blocks. So this also tries both
// rules, and leaves the one that fits the record in `log.settings`.
Audit audit(ReplayLog& log, uint64_t card_total);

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

// Finds the least cap above which a log always fits.
//
// Bisection would not do: a smaller cap empties the cache at other moments, so a run may fit in it
// and fail in a larger one. But every cap from what a trial held at most, up to its own cap, gives
// the same run. So the search starts with no cap, and each trial sets the cap one byte below what
// the last one held, until a trial fails. It stops early if the log fits in `enough` bytes.
LeastCap find_least_cap(const ReplayLog& log, const AllocatorSettings& settings, CapScope scope,
                        SearchBudget& budget, uint64_t enough = 0);

// `found` is the device's least cap. Nothing if the budget runs out.
std::optional<AddressMargins> try_address_orders(const ReplayLog& log, const LeastCap& found,
                                                 SearchBudget budget);

}  // namespace vramtap::tools
