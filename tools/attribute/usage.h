// Whether each block is in use, idle or dead.
#pragma once

#include "tools/attribute/retainers.h"
#include "tools/load/trace.h"

namespace vramtap::tools {

// One kernel or two set a block up. With this many uses, it is part of a loop.
inline constexpr uint64_t kUsesInLoop = 4;

// True if every launch of the run was watched.
inline bool is_watched_whole(const pb::DeviceSummary& device) {
  return device.uses().stretches() == 1 && device.uses().is_watching();
}

// True if it was never used after `uses.unused_since`, although the job went on as it meant to.
bool is_surely_dead(const Lifetime& life, const Trace& trace, const pb::DeviceSummary& device);

// Sets `usage` for the blocks of one snapshot. `running` made the request at its instant, if known.
void judge_usage(Blocks& blocks, const Place* running, const Trace& trace,
                 const pb::DeviceSummary& device);

// Blocks that are unused for one reason: the same variable keeps them, or they are the same part of
// a model. Where neither is known, the same line made them.
struct UnusedGroup {
  Usage usage = Usage::kUnknown;
  uint64_t bytes = 0;
  uint64_t count = 0;
  Block largest;                    // of the line that made most of them
  const Place* freed_at = nullptr;  // of `largest`; null if it never was
  std::optional<KeptGroup> kept;
  std::set<uint32_t> stacks;  // that made them
  std::set<uint64_t> ends;    // the ticks at which they were freed
};
// The idle and the dead, largest first.
std::vector<UnusedGroup> unused_groups(const Blocks& blocks, Places& places);

// They add up to the allocated bytes.
struct UsageSums {
  uint64_t unknown = 0;
  uint64_t in_use = 0;
  uint64_t idle = 0;
  uint64_t dead = 0;
  bool has_rhythm_judgement = false;  // some of the dead bytes are judged so
};
UsageSums usage_sums(const Blocks& blocks);

}  // namespace vramtap::tools
