// What was alive at one instant, kept without copying it: that is whatever had entered by then, and
// is still there or has left since.
#pragma once

#include <span>
#include <vector>

#include "proto/ring/event.h"
#include "trace.pb.h"

namespace vramtap::ledger {

// Memory in someone's hands: the event that made it, and its place in the device's history.
struct Holding {
  Event event;
  uint64_t serial = 0;
  uint32_t phase = 0;
  // For Ages: whose it is, and which of that stack's allocations, from 1.
  uint32_t history = 0;
  uint64_t turn = 0;

  // A pool's segment, managed memory and the like are held but do not count as allocated.
  [[nodiscard]] bool is_allocated() const {
    return event.takes_device_memory() && !event.has(flag::kBacking);
  }
};

struct FreeInfo {
  uint64_t time;
  uint32_t phase;
  StackId stack;
};

void write_block(const Holding& block, pb::Block& out);
void write_segment(const Event& event, pb::Segment& out);

class LazySnapshot {
 public:
  // `serial` is that of the last holding to have entered.
  void move_to(uint64_t serial, uint64_t time, uint64_t allocated, uint64_t reserved);

  void note_block_freed(const Holding& block, const FreeInfo& end);
  void note_segment_removed(const Holding& segment);

  // Takes what is alive now.
  void write(std::span<const Holding* const> holdings, std::span<const Holding* const> segments,
             pb::Snapshot& out) const;

 private:
  uint64_t serial_ = 0;
  uint64_t time_ = 0;
  uint64_t allocated_ = 0;
  uint64_t reserved_ = 0;
  std::vector<std::pair<Holding, FreeInfo>> freed_blocks_;
  std::vector<Holding> removed_segments_;
};

}  // namespace vramtap::ledger
