// The weights, with any gradients and optimizer state. This always applies, so it ranks last.
#pragma once

#include <climits>

#include "tools/diagnose/hint_base.h"

namespace vramtap::tools {

struct SmallerModel {
  static constexpr int kRank = INT_MAX;  // it always applies, so it must come last
  Part model;
  bool batch_is_small;
  bool is_trained;
  bool is_mostly_training_state;  // then sharding or a lighter optimizer saves most

  static std::optional<SmallerModel> find(const Shortage& shortage) {
    const uint64_t state = shortage.training_state();
    return SmallerModel{shortage.model(), shortage.batch_is_small(), state != 0,
                        state > threshold::kMuchTrainingState.of(
                                    shortage.account.categories[Category::kParameters])};
  }
};

}  // namespace vramtap::tools
