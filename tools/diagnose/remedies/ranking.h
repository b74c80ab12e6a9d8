// Which remedies to offer for a card, and in which order.
#pragma once

#include "tools/diagnose/remedies/predictor.h"

namespace vramtap::tools {

enum class Fitting : uint8_t {
  kLikely,
  kNarrowly,  // by the estimate, but not by its `likely_most`
  kNot,
};

struct Plan {
  Remedies remedies;
  PredictedNeed need;
  Fitting fits = Fitting::kNot;
  Effect effect = Effect::kSameResults;
  bool saves_much = false;  // set only for single remedies
  // For checkpointing alone, if fewer layers than all would likely do: the first so many.
  struct FewestLayers {
    uint64_t count;
    Required required;
  };
  std::optional<FewestLayers> fewest_layers;
};

struct Ranking {
  uint64_t room = 0;
  bool is_needed = false;  // otherwise the job fits as it is, and the plans only leave more room
  // Those that fit come first: by their effect, then the likelier, the smaller and the cheaper. The
  // rest are single remedies, by their need. If none is needed, those that save much come first.
  std::vector<Plan> plans;

  [[nodiscard]] bool has_cure() const {
    return is_needed && !plans.empty() && plans.front().fits != Fitting::kNot;
  }
};

// `room` is what the card has free. The search for combinations stops after `most_work` events.
Ranking rank_remedies(const Predictor& predictor, uint64_t room, bool is_needed,
                      uint64_t most_work);

// Gives accumulate and shard, where they have no N, the least with which `remedies` fit.
Remedies with_amounts(const Predictor& predictor, Remedies remedies, uint64_t room);

}  // namespace vramtap::tools
