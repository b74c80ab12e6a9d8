// Why a request failed: the whole card's account at that instant, and the cause that fits it.
#pragma once

#include "tools/analysis/growth.h"
#include "tools/analysis/need.h"

namespace vramtap::analysis {

enum class Outcome : uint8_t {
  kFatal,      // the job did no more work, and ended badly
  kCaught,     // the job went on, or ended well
  kRecovered,  // the pool or the framework dealt with it, and the job never knew
  kUndecided,  // the job is still running, and has done nothing since
};

struct Failure {
  const pb::Failure* facts;
  const Place* place;
  const pb::Shape* shape;
  Outcome outcome;
  const pb::Snapshot* snapshot;  // null if it was not kept
};

std::vector<Failure> judge_failures(const pb::Summary& summary, bool running, Places& places);

// Each part is measured on its own; `unaccounted` is what they leave of the total.
struct CardAccount {
  uint64_t total = 0;
  uint64_t in_use = 0;
  Categories categories;  // of `in_use`
  std::string_view pool;  // that failed
  uint64_t reserved = 0;  // by the pool that failed
  uint64_t cached = 0;    // of that
  std::optional<uint64_t> largest_free_block;
  uint64_t cached_for_graphs = 0;

  std::vector<Blame>
      pinned_by;  // the lines whose blocks keep most of the cache from being returned
  uint64_t other_pools = 0;
  std::string_view largest_other_pool;
  uint64_t largest_other_pool_bytes = 0;
  bool other_pool_is_opaque = false;
  std::optional<uint64_t> overhead;
  const pb::Card* others = nullptr;  // null if NVML cannot tell them from this process
  uint64_t other_processes = 0;
  std::optional<uint64_t> free;
  int64_t unaccounted = 0;

  // What is left beyond any likely overhead must belong to processes that NVML does not show.
  [[nodiscard]] uint64_t hidden_processes() const;
};

struct Verdict {
  Failure failure;
  CardAccount account;
  std::vector<Finding> causes;  // the main one first
  const Place* largest_activations = nullptr;
  bool is_simulated = false;    // the card is the one that --limit made
  bool could_spill = false;     // the host has room for what did not fit
  bool is_capped = false;       // the pool refused by itself, on a card that had room
  std::optional<uint64_t> cap;  // if it is capped, and told at what
  // The largest request that was sure to be served; with no sight of the gaps, the most it can be.
  uint64_t room = 0;
  // With nothing cached and nothing rounded up, the request might have been served.
  bool fits_if_packed = true;
  std::string_view limit_variable;  // that sets the pool's share of the card, if one does
  // Other allocator settings, best first. Nothing unless the run was replayed with no error.
  std::optional<std::vector<WhatIf>> what_ifs;
};

// `evidence` must be at this failure, and outlive the verdict.
Verdict find_verdict(const Failure& failure, const Evidence& evidence, const Growth& growth);

}  // namespace vramtap::analysis
