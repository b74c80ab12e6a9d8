// Narrows the bounds on a need by replaying the run through the model of the allocator.
#pragma once

#include "tools/predict/trial.h"

namespace vramtap::tools {

enum class ReplayDepth : uint8_t {
  kNone,
  kSummary,  // the need if that takes under 0.3 s; at an OOM it may take longer
  kReport,   // the need of a longer run too
  kFit,      // also the need with other settings, and the least cap for the pool alone
};

inline constexpr size_t kMostEventsKept = size_t{1} << 24;
inline constexpr uint64_t kMostEventsPlayed = 400'000'000;

// What predicting remedies may take, for each of some devices.
struct RemedyBudget {
  size_t blocks;    // in the steps that are read
  uint64_t events;  // played in the search for combinations
};
inline RemedyBudget remedy_budget(ReplayDepth depth, size_t devices) {
  const RemedyBudget all = depth == ReplayDepth::kFit ? RemedyBudget{2'000'000, kMostEventsPlayed}
                           : depth == ReplayDepth::kReport ? RemedyBudget{200'000, 40'000'000}
                                                           : RemedyBudget{80'000, 12'000'000};
  return {all.blocks, all.events / std::max<size_t>(devices, 1)};
}

// What a job had at an OOM, for trying other settings in the same room.
struct OomRoom {
  bool settings_may_help = false;
  std::optional<uint64_t> on_card;  // nothing if the room is not known
  std::optional<uint64_t> cap;      // on the pool alone
};

// Replays the devices of one report. They share a budget, so that many do not take long.
class Replayer {
 public:
  Replayer(ReplayDepth depth, size_t devices, OnTrial on_trial);

  // Returns `bounds` as they are if the device cannot be replayed, or is over the budget.
  Need narrow(const ProcessDevice& device, const Need& bounds, const OomRoom& room);

  // Takes what narrow() would from the budget, and returns what it would read. Nothing if the
  // device cannot be replayed, or is over the budget.
  std::optional<Excerpt> spend_on(const ProcessDevice& device);

 private:
  struct Budget {
    uint64_t allocations;  // that may still be read, for all devices together
    size_t events_kept;
    uint64_t events_played;
  };
  [[nodiscard]] uint64_t haste_for(const ProcessDevice& device) const;
  [[nodiscard]] std::optional<Required> required_if_freed(const ProcessDevice& device,
                                                          const ReplayLog& log, Need bounds) const;
  void try_other_settings(const ProcessDevice& device, const ReplayLog& log, const Need& bounds,
                          const OomRoom& room, Need& need);

  ReplayDepth depth_;
  Budget budget_;
  OnTrial on_trial_;
};

// The bounds, with an upper one that is within `free`. Nothing unless a short replay shows that.
// It is quicker than Replayer::narrow(), since its search stops there.
std::optional<Required> narrow_to_fit(const ProcessDevice& device, const Need& bounds,
                                      uint64_t free);

// What `log` needs on the device, and the search that found it. `bounds` came from the summary.
std::pair<Required, LeastCap> required_by(const ReplayLog& log, const AllocatorSettings& settings,
                                          const Need& bounds, SearchBudget budget);

}  // namespace vramtap::tools
