// Where all of the card's memory was when a request failed.
#pragma once

#include <optional>
#include <vector>

#include "tools/attribute/process_device.h"
#include "tools/attribute/sites.h"
#include "tools/predict/replay.h"

namespace vramtap::tools {

// Each part is measured on its own; `unaccounted` is what they leave of the total.
struct CardAccount {
  uint64_t request = 0;
  uint64_t total = 0;
  bool is_of_snapshot = false;  // then `total` is only what the pool had, and what was free
  uint64_t in_use = 0;
  Categories categories;  // of `in_use`

  // The pool that failed.
  std::string_view pool;
  uint64_t reserved = 0;
  uint64_t cached = 0;
  std::optional<uint64_t> largest_free_block;
  uint64_t cached_for_graphs = 0;
  std::vector<LargestLine> pinned_by;  // the lines whose blocks keep the cache from being returned

  uint64_t other_pools = 0;  // what they had cached
  std::string_view largest_other_pool;
  uint64_t largest_other_pool_bytes = 0;
  bool other_pool_is_opaque = false;

  std::optional<uint64_t> overhead;
  const pb::Card* others = nullptr;  // null if NVML cannot tell them from this process
  uint64_t other_processes = 0;
  std::optional<uint64_t> free;
  int64_t unaccounted = 0;
  std::optional<uint64_t> host_room;  // what --spill could take

  bool is_capped = false;       // the pool refused by itself, on a card that had room
  std::optional<uint64_t> cap;  // if it is capped, and told at what
  // The largest request that would have been served. If the gaps are not seen, an upper bound.
  uint64_t room = 0;
  // True if the request might have been served with nothing cached or rounded up.
  bool fits_if_packed = true;

  // What is left beyond any likely overhead must belong to processes that NVML does not show.
  [[nodiscard]] uint64_t hidden_processes() const;
  [[nodiscard]] uint64_t this_process() const {
    return in_use + cached + other_pools + overhead.value_or(0);
  }
  [[nodiscard]] bool exceeds_card() const {
    return total != 0 && request > total - std::min(overhead.value_or(0), total);
  }
};

// `oom` must be `device.oom`.
CardAccount account_at(const Failure& oom, const ProcessDevice& device);

OomRoom room_for_replay(const CardAccount& account);

}  // namespace vramtap::tools
