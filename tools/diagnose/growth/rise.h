// Whether what one stack holds has risen, judged from its own history alone. judge.h says whether
// such a rise is a leak.
#pragma once

#include <optional>

#include "trace.pb.h"

namespace vramtap::tools {

struct Rise {
  enum class Form : uint8_t {
    kOldBlocks,    // blocks from all along its run are still alive
    kBacklog,      // its oldest blocks are freed, but more slowly than it makes new ones
    kLargerBlock,  // nothing old is kept, but each block is larger than the one that it replaces
  };
  const pb::StackAges* history;
  Form form;
  uint64_t bytes;
  double bytes_per_call;
  pb::DeviceCounters from;
  pb::DeviceCounters until;
  size_t stretches;            // in which it rose
  size_t phases;               // how many different phases those stretches began in
  bool has_levelled;           // the stack ran on, and kept no more, or much less
  bool has_slowed;             // it gains blocks at under half its early pace
  bool replaces_other_memory;  // the device's total did not rise with it
  uint64_t pause_bytes;  // that the device took in the longest pause between two of those stretches
  uint64_t next_pause_bytes;  // likewise, in the second longest
  uint64_t pause_time;        // the longest pause

  // By all stacks, while it rose.
  [[nodiscard]] uint64_t bytes_taken() const { return until.bytes_taken() - from.bytes_taken(); }
  [[nodiscard]] uint64_t duration() const { return until.time() - from.time(); }
  [[nodiscard]] uint64_t middle() const {
    return from.allocations() + (until.allocations() - from.allocations()) / 2;
  }
};

std::optional<Rise> find_rise(const pb::StackAges& history);

}  // namespace vramtap::tools
