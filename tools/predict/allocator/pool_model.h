// A model of PyTorch's caching allocator on one device. docs/predictions.md lists its rules.
#pragma once

#include <set>
#include <span>
#include <vector>

#include "tools/load/allocator_settings.h"
#include "tools/predict/allocator/addresses.h"
#include "tools/predict/allocator/hash.h"

namespace vramtap::tools {

// A cached block serves only requests with the same stream and private pool.
struct CacheKey {
  uint64_t stream;
  uint64_t private_pool;
  bool may_empty_cache = true;  // not while a graph is captured

  auto operator<=>(const CacheKey&) const = default;
};

// The most that the pool may reserve during one request. It also records the totals that the pool
// asked for.
struct ReserveLimit {
  uint64_t bytes = kUnlimited;
  // A memory fraction is checked against a whole segment, even if only some pages are then mapped.
  bool by_segment = false;
  bool refuses_once = false;
  uint64_t highest_granted = 0;
  uint64_t lowest_refused = kUnlimited;

  bool grants(uint64_t reserved);
};

class PoolModel {
 public:
  PoolModel(const AllocatorSettings& settings, std::span<const CacheKey> caches, size_t slots,
            Addresses::Placement placement);

  // A slot is the caller's number for a block, from take() until free(). Returns false at an OOM.
  bool take(uint32_t slot, uint32_t cache, uint64_t request, ReserveLimit& limit);
  void free(uint32_t slot);
  // Freed, but in use on another stream until free(), or until the cache is emptied.
  void defer(uint32_t slot);

  void change_settings(const SettingsChange& change) { change.apply_to(settings_); }
  void empty_cache();
  // No graph uses this private pool any more, so its segments can be given back.
  void abandon(uint64_t private_pool, bool release_now);

  Addresses& addresses() { return addresses_; }
  [[nodiscard]] uint64_t reserved() const { return reserved_; }
  [[nodiscard]] uint64_t allocated() const { return allocated_; }
  [[nodiscard]] uint64_t address_of(uint32_t slot) const;
  // A hash of the state. Two models with the same one will behave the same.
  [[nodiscard]] uint64_t fingerprint() const;

 private:
  using Index = uint32_t;  // of a block; 0 is none
  enum class State : uint8_t { kUnused, kFree, kTaken, kDeferred, kUnmapped };

  struct Block {
    uint64_t size = 0;
    uint64_t offset = 0;  // in its segment
    uint64_t rank = 0;    // of its segment: the lower one wins a tie
    uint64_t base = 0;
    Index previous = 0;
    Index next = 0;
    uint32_t bin = 0;
    uint32_t slot = 0;
    State state = State::kUnused;
    bool is_expandable = false;  // as its segment was made, whatever the settings are now
  };
  struct Key {
    uint64_t size;
    uint64_t rank;
    uint64_t offset;
    Index block;

    auto operator<=>(const Key&) const = default;
  };
  // The small or the large blocks of one cache.
  struct Bin {
    uint64_t private_pool = 0;
    bool may_empty_cache = true;
    std::vector<Key> free;   // largest first, since the small ones come and go most
    std::set<Key> unmapped;  // by address; a range whose address is unknown comes last
  };

  Index add(const Block& block);
  void list(Index index);
  void unlist(Index index);
  Index split(Index index, uint64_t size);
  Index merge_neighbours(Index index);
  [[nodiscard]] uint64_t page_of(uint32_t bin) const;

  Index find_cached(uint32_t bin, uint64_t size);
  Index grow(uint32_t bin, uint64_t size, ReserveLimit& limit);
  Index expand(uint32_t bin, uint64_t size, ReserveLimit& limit);
  Index find_space(uint32_t bin, uint64_t size);
  bool release_oversized(uint32_t bin, uint64_t size);
  void release(Index index);
  void release_all(Bin& bin);

  AllocatorSettings settings_;
  Addresses addresses_;
  std::vector<Block> blocks_{1};
  std::vector<Index> spare_;
  std::vector<Bin> bins_;  // two for each cache, small first
  std::vector<Index> slots_;
  std::set<uint64_t> abandoned_;
  uint64_t segments_made_ = 0;
  uint64_t reserved_ = 0;
  uint64_t allocated_ = 0;
};

}  // namespace vramtap::tools
