// The address ranges that a pool holds.
#pragma once

#include <map>
#include <vector>

#include "collector/ledger/lazy_snapshot.h"

namespace vramtap::ledger {

class Segments {
 public:
  struct Filter {
    uint8_t with;  // all of these flags
    uint8_t without;
  };

  bool add(const LiveMemory& segment) {
    return segment.event.size != 0 && by_address_.emplace(segment.event.address, segment).second;
  }

  // Cuts the range out of the segments that match `filter`, and returns the pieces that were
  // removed.
  std::vector<LiveMemory> cut(uint64_t address, uint64_t size, Filter filter = {});

  [[nodiscard]] const LiveMemory* find(uint64_t address) const;
  [[nodiscard]] const std::map<uint64_t, LiveMemory>& by_address() const { return by_address_; }

 private:
  std::map<uint64_t, LiveMemory> by_address_;
};

// The longest range in a pool's largest segment that no block has ever used. A pool that
// preallocates its memory could have done without that much.
class UntouchedRange {
 public:
  void gain(const Event& segment);
  void touch(const Event& block);
  void write(pb::PoolSummary& out) const;

 private:
  Event segment_;
  uint64_t from_ = 0;
  uint64_t to_ = 0;
  bool was_touched_ = false;
};

}  // namespace vramtap::ledger
