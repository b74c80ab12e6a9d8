// Enough of what was in use had long gone unused. The finding dead_memory says what.
#pragma once

#include "tools/diagnose/findings/dead_memory.h"
#include "tools/diagnose/hint_base.h"

namespace vramtap::tools {

struct FreeDead {
  static constexpr int kRank = 0;
  uint64_t bytes;

  static std::optional<FreeDead> find(const Shortage& shortage) {
    const std::optional<DeadMemory> dead = DeadMemory::find(shortage.device);
    return dead && dead->bytes + shortage.account.room >= shortage.account.request
               ? std::optional(FreeDead{dead->bytes})
               : std::nullopt;
  }
};

}  // namespace vramtap::tools
