// The figures of one device, and what was alive at its peak.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "collector/ledger/figure.h"
#include "proto/ring/event.h"

namespace vramtap::ledger {

struct PoolTraits {
  PoolId parent = PoolId::kNone;
  Detail detail = Detail::kBlocks;
};
using PoolTable = std::array<PoolTraits, 256>;

// Memory in someone's hands: the event that made it, and its place in the device's history.
struct Holding {
  Event event;
  uint64_t serial = 0;

  // A pool's segment, managed memory and the like are held but do not count as allocated.
  [[nodiscard]] bool is_allocated() const {
    return (event.memory == Memory::kDevice || event.memory == Memory::kStreamOrdered) &&
           !event.has(flag::kBacking);
  }
};

class Account {
 public:
  explicit Account(const PoolTable& pools) : pool_table_(&pools) {}

  // A driver allocation or a block starts or stops counting.
  void enter(Holding& holding, uint64_t time);
  void leave(const Holding& holding, uint64_t time);
  // Takes back the last leave() and enter() from the counts: they were one and the same holding.
  void uncount(const Holding& left, const Holding& entered);

  void gain_segment(const Event& segment);
  void lose_segments(const Event& range);
  // `range` went back to the driver, so any segment that was only implied by it is gone.
  void lose_implied_segments(uint64_t address, uint64_t size, uint64_t time);
  void set_pool_reserved(const Event& event);
  void change_pending(PoolId pool, int64_t bytes, uint64_t time);

  void take_sample(uint64_t footprint, uint64_t time);
  void count_contexts(int change) { contexts_ += change; }

  // `live` is every holding of this device that has entered and not left.
  void remember_oom(std::span<const Holding* const> live, uint64_t time);
  void write(std::span<const Holding* const> live, uint64_t time, pb::DeviceSummary& out) const;

 private:
  struct Pool {
    Figure allocated;
    Figure reserved;
    Figure pending;
    bool tells_pending = false;            // a pool that reports its segments reports this too
    std::map<uint64_t, Holding> segments;  // by address
    std::map<uint64_t, uint64_t> parts;    // reserved bytes of a pool that has no segments
  };

  [[nodiscard]] const PoolTraits& traits(PoolId pool) const {
    return (*pool_table_)[static_cast<size_t>(pool)];
  }
  void count(const Holding& holding, int64_t sign, uint64_t time);
  void change_allocated(PoolId pool, int64_t bytes, uint64_t time);
  void change_reserved(int64_t bytes, uint64_t time);
  void remove_segments(Pool& pool, uint64_t address, uint64_t size, uint64_t time, uint8_t flags);
  void write_snapshot(std::span<const Holding* const> live, bool at_peak, uint64_t time,
                      pb::Snapshot& out) const;

  const PoolTable* pool_table_;
  Figure allocated_;
  Figure reserved_;
  Figure footprint_;
  Figure pinned_;
  Figure managed_;
  Figure imported_;
  std::optional<uint64_t> overhead_;
  int contexts_ = 0;
  uint64_t allocations_ = 0;
  uint64_t frees_ = 0;
  std::map<PoolId, Pool> pools_;
  Timeline timeline_;

  // Alive at the peak is what entered up to `peak_serial_` and is still there or has left since.
  // So a new peak copies nothing.
  uint64_t last_serial_ = 0;
  uint64_t peak_serial_ = 0;
  uint64_t reserved_at_peak_ = 0;
  std::vector<Holding> blocks_gone_since_peak_;
  std::vector<Holding> segments_gone_since_peak_;

  std::optional<pb::Snapshot> at_oom_;
};

}  // namespace vramtap::ledger
