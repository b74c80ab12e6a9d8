// The request failed in an optimizer that works on all weights at once.
#pragma once

#include "tools/attribute/frameworks/calls.h"
#include "tools/diagnose/hint_base.h"

namespace vramtap::tools {

struct NoForeach {
  static constexpr int kRank = 20;

  static std::optional<NoForeach> find(const Shortage& shortage) {
    const Place& place = *shortage.oom.place;
    return place.activity.role == Role::kOptimizer && is_foreach(place) ? std::optional(NoForeach{})
                                                                        : std::nullopt;
  }
};

}  // namespace vramtap::tools
