#pragma once

#include "proto/ring/event.h"

namespace vramtap::ledger {

// An instant on the clock of uses, which pb::Uses explains.
struct UseInstant {
  uint64_t tick = 0;
  uint64_t time = 0;
  uint64_t serial = 0;  // of the last birth before it
};

struct SeenUses {
  UseInstant last;    // before the first use, only `serial` is set: it is the block's own
  uint64_t born = 0;  // a tick
  uint64_t longest_gap = 0;
  uint32_t count = 0;
  StackId stack = StackId::kNone;  // of the last
};

// A block, a segment or a driver allocation: the event that created it, and when that happened.
struct LiveMemory {
  Event event;
  // Numbers a device's live memory in the order in which it was added.
  uint64_t serial = 0;
  uint32_t phase = 0;
  // Set by Ages: the index of its stack's history, and which allocation of that stack it is, from
  // 1.
  uint32_t history = 0;
  uint64_t call = 0;
  // Set by a census.
  uint32_t retainer = 0;
  uint32_t owner = 0;  // the torch.nn.Module of a weight, a gradient or an optimizer's state
  SeenUses uses{};

  [[nodiscard]] uint32_t nn_module() const { return owner != 0 ? owner : event.nn_module(); }

  // A pool's segment, managed memory and the like are held but do not count as allocated.
  [[nodiscard]] bool is_allocated() const {
    return event.takes_device_memory() && !event.has(flag::kBacking);
  }
};

}  // namespace vramtap::ledger
