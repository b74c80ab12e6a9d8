// A snapshot that copies nothing when it is taken. It records only a serial number, and keeps the
// blocks and segments that are removed afterwards, so its contents can be rebuilt.
#pragma once

#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "proto/ring/event.h"
#include "trace.pb.h"

namespace vramtap::ledger {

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

  [[nodiscard]] uint32_t nn_module() const { return owner != 0 ? owner : event.nn_module(); }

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

// The size before any rounding. Nothing if the pool does not say.
std::optional<uint64_t> requested_bytes(const Event& made);
void write_block(const LiveMemory& block, pb::Block& out);
void write_segment(const Event& event, pb::Segment& out);

class LazySnapshot {
 public:
  // Moves the snapshot to the present. `serial` is that of the memory that was added last.
  void move_to(uint64_t serial, uint64_t time, uint64_t allocated, uint64_t reserved);

  void note_block_freed(const LiveMemory& block, const FreeInfo& end);
  void note_segment_removed(const LiveMemory& segment);
  // A census has ended. A block keeps the retainer that it had after the first one that began
  // after the snapshot's instant.
  void settle_retainers(std::span<const LiveMemory* const> live, uint64_t began);

  // `live` and `segments` are those that are alive now.
  void write(std::span<const LiveMemory* const> live, std::span<const LiveMemory* const> segments,
             pb::Snapshot& out) const;

 private:
  uint64_t serial_ = 0;
  uint64_t time_ = 0;
  uint64_t allocated_ = 0;
  uint64_t reserved_ = 0;
  std::vector<std::pair<LiveMemory, FreeInfo>> freed_blocks_;
  std::vector<LiveMemory> removed_segments_;
  std::unordered_map<uint64_t, uint32_t> retainers_;  // by serial
};

}  // namespace vramtap::ledger
