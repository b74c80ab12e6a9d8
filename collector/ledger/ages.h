// Collects the facts from which a reader finds leaks. A call is one allocation by a stack, and each
// stack's calls are split into equal stretches. For each stretch, this counts how many of its bytes
// were still alive when that stack last allocated.
//
// Counting to the stack's own last allocation keeps a leak visible after the job has tidied up or
// moved on to another phase.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "collector/ledger/lazy_snapshot.h"

namespace vramtap::ledger {

// A device's counts at one point in the run.
struct DeviceCounters {
  uint64_t time = 0;
  uint64_t allocations = 0;
  uint64_t bytes_taken = 0;
  uint32_t phase = 0;
  uint64_t allocated = 0;
};

class Ages {
 public:
  // Records in `block` which call of which stack it is. A block that already has a call is being
  // restored, as after a failed free, and keeps its age.
  void add(LiveMemory& block, const DeviceCounters& now);
  void remove(const LiveMemory& block, const DeviceCounters& now);

  void write(const DeviceCounters& now, pb::Ages& out) const;

 private:
  struct Stretch {
    DeviceCounters start;
    uint64_t kept = 0;                   // alive at the stack's last allocation
    uint64_t freed_since = 0;            // the part of `kept` that has been freed since then
    uint64_t oldest_freed = UINT64_MAX;  // the earliest call among those
    uint64_t low = 0;                    // the least that the stack held before an allocation
    uint64_t fewest = 0;                 // likewise, in blocks
  };
  struct StackHistory {
    StackId stack = StackId::kNone;
    uint64_t largest = 0;
    ShapeId shape;  // of the latest block whose size is `largest`
    uint64_t calls = 0;
    uint64_t stride = 1;  // calls in a stretch: a power of two
    uint64_t bytes_taken = 0;
    uint64_t held = 0;
    uint64_t blocks_held = 0;
    uint64_t first_free = 0;  // the call after which a block was first freed
    uint64_t kept = 0;        // the sum over all stretches
    uint64_t longest_life = 0;
    uint32_t stretches_with_frees = 0;  // one bit for each stretch
    DeviceCounters last;
    std::optional<DeviceCounters> emptied;
    std::vector<Stretch> stretches;

    [[nodiscard]] uint64_t stretch_of(const LiveMemory& block) const;
    void restore(const LiveMemory& block);
    void apply_frees();
    void begin_stretch(const DeviceCounters& now);
    [[nodiscard]] bool may_grow() const;
  };

  uint32_t index_of(const Event& block);
  [[nodiscard]] StackId find_gatherer(const StackHistory& history) const;
  void write_keeper(const StackHistory& history, pb::StackAges& out) const;
  void write_ended_with_it(pb::Ages& out) const;
  void write_training_went_on(pb::Ages& out) const;

  std::vector<StackHistory> histories_;  // in the order of their first allocations
  std::unordered_map<StackId, uint32_t> indexes_;
};

}  // namespace vramtap::ledger
