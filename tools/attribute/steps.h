// The job's main loop, found from the trace alone.
#pragma once

#include <algorithm>
#include <optional>

#include "tools/attribute/places.h"

namespace vramtap::tools {

inline constexpr int kWarmUpSteps = 2;
// The fewest steps after the warm-up in which a steady rise can be seen.
inline constexpr size_t kFewestStepsForGrowth = 4;

struct Steps {
  const pb::Loop* loop;
  bool by_backward;  // each backward pass ends a step; otherwise `anchor` does
  // If no code outside the model repeats in this loop, its steps may be the model's layers.
  bool repeats_outside_model;
  bool frees;            // it frees as well as allocates
  const Place* anchor;   // a stack that repeats after the last backward pass
  uint64_t warmup_peak;  // up to the end of the second step
  uint64_t steady_peak;
  // How fast CUDA's overhead was still rising at the end; 0 unless it rose steadily.
  uint64_t overhead_growth_per_step;
  // True if the count is that of the user's own steps, and not of layers or of one call's buffers.
  bool is_counted;

  [[nodiscard]] uint64_t count() const { return loop->count(); }
  // How many steps had ended by then.
  [[nodiscard]] uint64_t count_by(uint64_t time) const {
    const auto after = std::ranges::upper_bound(loop->steps(), time, {}, &pb::Steps::time);
    return after == loop->steps().begin() ? 0 : std::prev(after)->last();
  }
  [[nodiscard]] uint64_t warmup_end() const { return loop->steps(1).time(); }
  [[nodiscard]] uint64_t end() const { return loop->steps().rbegin()->time(); }
};

struct Loops {
  std::optional<Steps> training;
  std::optional<Steps> trailing;  // the loop that the job ended in, if that has no backward

  // The one to tell the user about.
  [[nodiscard]] std::optional<Steps> main() const {
    return training || !trailing || !(trailing->repeats_outside_model || trailing->frees)
               ? training
               : trailing;
  }
};

Loops find_loops(const pb::DeviceSummary& figures, Places& places);

}  // namespace vramtap::tools
