// A snapshot that copies nothing when it is taken. It records only a serial number, and keeps the
// blocks and segments that are removed afterwards, so its contents can be rebuilt.
#pragma once

#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "collector/ledger/uses.h"
#include "trace.pb.h"

namespace vramtap::ledger {

struct FreeInfo {
  uint64_t time;
  uint32_t phase;
  StackId stack;
  uint64_t serial;  // of the last birth before it
  EndOfUse use;
};

// The size before any rounding. Nothing if the pool does not say.
std::optional<uint64_t> requested_bytes(const Event& made);
void write_block(const LiveMemory& block, pb::Block& out);
void write_segment(const Event& event, pb::Segment& out);

class LazySnapshot {
 public:
  // Moves the snapshot to the present. `serial` is that of the memory that was added last.
  void move_to(uint64_t serial, uint64_t time, uint64_t allocated, uint64_t reserved,
               uint64_t tick);
  [[nodiscard]] uint64_t serial() const { return serial_; }
  [[nodiscard]] uint64_t allocated() const { return allocated_; }

  void note_block_freed(const LiveMemory& block, const FreeInfo& end);
  // Call it before the use is added to the block.
  void note_use(const LiveMemory& block, uint64_t tick, StackId stack);
  void note_segment_removed(const LiveMemory& segment);
  // A census has ended. A block keeps the retainer that it had after the first one that began
  // after the snapshot's instant.
  void settle_retainers(std::span<const LiveMemory* const> live, uint64_t began);

  // `live` and `segments` are those that are alive now.
  void write(std::span<const LiveMemory* const> live, std::span<const LiveMemory* const> segments,
             const UseTracker& uses, pb::Snapshot& out) const;

 private:
  // A block's first use after the instant.
  struct NextUse {
    uint64_t serial;
    uint64_t previous_tick;
    uint64_t tick;
    StackId stack;
  };
  void write_uses(const LiveMemory& block, const NextUse* next, const EndOfUse& end,
                  pb::BlockUses& out) const;

  uint64_t serial_ = 0;
  uint64_t time_ = 0;
  uint64_t allocated_ = 0;
  uint64_t reserved_ = 0;
  uint64_t tick_ = 0;
  std::vector<NextUse> next_uses_;
  std::vector<std::pair<LiveMemory, FreeInfo>> freed_blocks_;
  std::vector<LiveMemory> removed_segments_;
  std::unordered_map<uint64_t, uint32_t> retainers_;  // by serial
};

}  // namespace vramtap::ledger
