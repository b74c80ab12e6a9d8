// A snapshot that copies nothing when it is taken. It records only a serial number, and keeps the
// blocks and segments that are removed afterwards, so its contents can be rebuilt.
#pragma once

#include <span>
#include <vector>

#include "proto/ring/event.h"
#include "trace.pb.h"

namespace vramtap::ledger {

// A block, a segment or a driver allocation: the event that created it, and when that happened.
struct Holding {
  Event event;
  // Numbers the holdings of a device in the order in which they were added.
  uint64_t serial = 0;
  uint32_t phase = 0;
  // Set by Ages: the index of its stack's history, and which allocation of that stack it is, from
  // 1.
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
  // Moves the snapshot to the present. `serial` is that of the latest holding.
  void move_to(uint64_t serial, uint64_t time, uint64_t allocated, uint64_t reserved);

  void note_block_freed(const Holding& block, const FreeInfo& end);
  void note_segment_removed(const Holding& segment);

  // `holdings` and `segments` are those that are alive now.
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
