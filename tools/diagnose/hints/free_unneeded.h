// There is more that is not recognised than there is of the model.
#pragma once

#include "tools/diagnose/hint_base.h"

namespace vramtap::tools {

struct FreeUnneeded {
  static constexpr int kRank = 40;

  static std::optional<FreeUnneeded> find(const Shortage& shortage) {
    return shortage.rest() >= shortage.model().bytes ? std::optional(FreeUnneeded{}) : std::nullopt;
  }
};

}  // namespace vramtap::tools
