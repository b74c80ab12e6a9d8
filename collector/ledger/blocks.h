// The blocks of all pools.
#pragma once

#include <map>
#include <set>
#include <unordered_map>
#include <vector>

#include "collector/ledger/accounts.h"

namespace vramtap::ledger {

class Blocks {
 public:
  explicit Blocks(Accounts& accounts) : accounts_(accounts) {}

  void take(const Event& event);
  // Returns the block's device; kNoDevice if there was none.
  DeviceOrdinal free(const Event& event);
  void mark_reusable(const Event& event);
  void set_total(const Event& event);

  // Frees the guests' blocks that start in the range: those of `pool`, or of every pool for kNone.
  DeviceOrdinal free_guests_in(PoolId pool, uint64_t address, uint64_t size, uint64_t time);

  // A segment's memory has been unmapped, or mapped again, and its pool does not know.
  void unmap_blocks_in(const Event& segment, uint64_t time);
  void remap_blocks_in(const Event& segment, uint64_t time);

  LiveMemory* find(PoolId pool, uint64_t address);
  void list(DeviceOrdinal device, std::vector<const LiveMemory*>& live) const;
  [[nodiscard]] size_t size() const { return blocks_.size(); }
  [[nodiscard]] bool has_unmapped() const { return !unmapped_blocks_.empty(); }
  [[nodiscard]] uint64_t unmatched_frees() const { return unmatched_frees_; }

 private:
  using AddressInPool = std::pair<uint64_t, PoolId>;

  DeviceOrdinal free_unmapped(const AddressInPool& place, uint64_t time);

  Accounts& accounts_;
  std::unordered_map<uint64_t, LiveMemory> blocks_;  // by pool and address
  std::unordered_map<uint64_t, Event> pending_;      // likewise: freed, but not reusable yet
  std::set<AddressInPool> guests_;
  std::map<AddressInPool, LiveMemory> unmapped_blocks_;
  uint64_t unmatched_frees_ = 0;
};

}  // namespace vramtap::ledger
