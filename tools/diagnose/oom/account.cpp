#include "tools/diagnose/oom/account.h"

#include <algorithm>
#include <set>

#include "proto/ring/card.h"
#include "tools/attribute/frameworks/pools.h"
#include "tools/diagnose/thresholds.h"
#include "tools/load/segments.h"

namespace vramtap::tools {
namespace {

struct SegmentUse {
  uint64_t free = 0;
  std::set<const Block*> blocks;
};

void look_into_cache(const ProcessDevice& device, uint32_t pool, CardAccount& account) {
  constexpr size_t kMostLines = 3;
  std::vector<SegmentUse> uses;
  const auto is_own = [&](const pb::Segment& segment) { return segment.pool() == pool; };
  for (const pb::Segment& segment : join_expandable(device.snapshot->segments(), is_own)) {
    SegmentUse& use = uses.emplace_back();
    const auto add_gap = [&](uint64_t /*address*/, uint64_t size) {
      use.free += size;
      account.largest_free_block = std::max(account.largest_free_block.value_or(0), size);
    };
    add_gap(0, 0);
    walk_segment(
        segment, device.blocks, [&](const Block& block) { use.blocks.insert(&block); }, add_gap);
    account.cached_for_graphs += segment.private_pool() != 0 ? use.free : 0;
  }

  std::ranges::stable_sort(uses, std::greater(), &SegmentUse::free);
  std::set<const Block*> pinning;
  uint64_t explained = 0;
  for (SegmentUse& use : uses) {
    if (explained < threshold::kExplainedCache.of(account.cached)) {
      explained += use.free;
      pinning.merge(use.blocks);
    }
  }
  while (!pinning.empty() && account.pinned_by.size() < kMostLines) {
    account.pinned_by.push_back(
        largest_line(device.blocks, [&](const Block& block) { return pinning.contains(&block); }));
    for (const Block* block : account.pinned_by.back().blocks) {
      pinning.erase(block);
    }
  }
}

void count_pools(const ProcessDevice& device, uint32_t failed, CardAccount& account) {
  const Catalog& catalog = device.catalog();
  const pb::Snapshot& then = *device.snapshot;
  const uint32_t own = catalog.pool(failed).parent() != 0 ? catalog.pool(failed).parent() : failed;
  std::set<uint32_t> opaque;
  for (const pb::PoolSummary& pool : then.pools()) {
    const pb::Pool& traits = catalog.pool(pool.id());
    const uint64_t reserved = pool.reserved().current();
    const bool is_opaque = catalog.is_opaque(pool.id()) && pool.id() != own;
    const uint64_t idle =
        reserved - (is_opaque ? 0 : std::min(pool.allocated().current(), reserved));
    account.reserved = pool.id() == own ? reserved : account.reserved;
    if (pool.has_inside()) {
      continue;  // the pool that it lies in counts all of it as in use
    }
    if (pool.id() == own) {
      account.cached = idle;
    } else if (traits.parent() == 0) {
      account.other_pools += idle;
      if (idle > account.largest_other_pool_bytes) {
        account.largest_other_pool_bytes = idle;
        account.largest_other_pool = traits.name();
        account.other_pool_is_opaque = is_opaque;
      }
    }
    if (is_opaque) {
      opaque.insert(pool.id());
    }
  }
  Blocks in_use = device.blocks;
  std::erase_if(in_use, [&](const Block& block) { return opaque.contains(block.pool); });
  account.categories = add_up(in_use);
  account.in_use = account.categories.total();
}

// The reading of the card that was taken for this failure. The collector stores one only if the
// card has changed, so otherwise the previous reading holds.
const pb::Card* card_at(const Catalog& catalog, const pb::Failure& failure) {
  const pb::Card* found = nullptr;
  for (const pb::Card& card : catalog.cards()) {
    if (card.device() == failure.device() &&
        (found == nullptr || (found->time() < failure.time() &&
                              card.time() < failure.time() + threshold::kCardReadWithin))) {
      found = &card;
    }
  }
  return found;
}

void count_rest_of_card(const pb::Failure& failure, const ProcessDevice& device,
                        CardAccount& account) {
  const pb::DeviceSummary& figures = device.figures;
  if (device.snapshot->has_overhead()) {
    account.overhead = device.snapshot->overhead();
  } else if (figures.has_footprint()) {  // the first sample came after the failure
    account.overhead = device.overhead();
  }
  const pb::Card* card = card_at(device.catalog(), failure);
  account.host_room = card != nullptr ? std::optional(card->host_room()) : std::nullopt;
  const bool is_limited = device.card().limited();
  // With no room even for a context, nothing on the card is this process's.
  const bool has_nothing =
      failure.size() == 0 && figures.context_stack() == 0 && figures.reserved().peak() == 0;
  const bool tells_free = card != nullptr && card->total() != 0;
  if (card != nullptr && has_nothing) {
    account.overhead = 0;
    account.free = tells_free ? std::optional(card->free()) : std::nullopt;
  }
  if (card != nullptr && (card->lists_job() || has_nothing)) {
    // Under --limit the job has a card to itself, unless the real one ran out first.
    const bool has_own_card =
        is_limited && (!tells_free || card->free() >= failure.size() + kDriverSlack);
    account.others = has_own_card ? &pb::Card::default_instance() : card;
    for (const pb::Holder& holder : account.others->holders()) {
      account.other_processes += holder.bytes();
    }
  }
  if (failure.has_free()) {
    account.free = failure.free();
  } else if (tells_free && failure.from_pool() && !is_limited && card->time() >= failure.time()) {
    account.free = card->free();  // its thread had no context through which to ask
  }
  if (device.trace.is_snapshot()) {
    account.is_of_snapshot = true;
    account.total = account.free ? account.this_process() + *account.free : 0;
  }
  account.unaccounted = static_cast<int64_t>(account.total - account.this_process() -
                                             account.other_processes - account.free.value_or(0));
}

// The sum of what was asked of a pool, before it rounded that up.
uint64_t requested_from(uint32_t pool, const Blocks& blocks) {
  uint64_t bytes = 0;
  for (const Block& block : blocks) {
    bytes += block.pool == pool ? block.requested_or_size() : 0;
  }
  return bytes;
}

// Works out what the failed pool could still have had.
void measure_room(const pb::Failure& failure, const ProcessDevice& device, CardAccount& account) {
  const auto& pools = device.snapshot->pools();
  const auto pool = std::ranges::find(pools, failure.pool(), &pb::PoolSummary::id);
  const uint64_t reserved = pool != pools.end() ? pool->reserved().current() : 0;
  const uint64_t free = account.free.value_or(0);
  // A pool that is one large segment cannot give its cache back, but a higher limit extends it.
  const bool is_one_piece = framework_of(account.pool).preallocates() && reserved != 0;
  const bool tells_cap = failure.has_cap() && failure.cap() < account.total;
  account.is_capped = !failure.refused() &&
                      (tells_cap ? failure.cap() < reserved + free
                                 : free + (is_one_piece ? account.cached : 0) >= failure.size());
  if (account.is_capped && tells_cap) {
    account.cap = failure.cap();
  }
  const uint64_t may_take = account.cap ? *account.cap - std::min(*account.cap, reserved)
                            : account.is_capped || (is_one_piece && !failure.refused()) ? 0
                                                                                        : free;
  account.room = std::max(may_take, account.largest_free_block.value_or(
                                        is_one_piece ? account.cached : may_take + account.cached));
  account.fits_if_packed =
      !account.free || (account.is_capped && !account.cap) ||
      requested_from(failure.pool(), device.blocks) + failure.size() <=
          reserved + (account.cap ? may_take : free) + threshold::kMostRounding;
  if (account.exceeds_card()) {
    account.cap.reset();  // no cap would have been high enough
  }
}

}  // namespace

uint64_t CardAccount::hidden_processes() const {
  const auto unexplained = static_cast<uint64_t>(std::max<int64_t>(free ? unaccounted : 0, 0));
  return unexplained - std::min(unexplained, overhead ? 0 : threshold::kMostOverhead);
}

CardAccount account_at(const Failure& oom, const ProcessDevice& device) {
  const pb::Failure& failure = *oom.facts;
  CardAccount account{.request = failure.size(),
                      .total = device.card().total(),
                      .pool = device.catalog().pool(failure.pool()).name()};
  count_pools(device, failure.pool(), account);
  look_into_cache(device, failure.pool(), account);
  count_rest_of_card(failure, device, account);
  measure_room(failure, device, account);
  return account;
}

OomRoom room_for_replay(const CardAccount& account) {
  OomRoom room{.settings_may_help = account.fits_if_packed && account.pool == kModelledPoolName,
               .cap = account.cap};
  if (account.free && (!account.is_capped || account.cap)) {
    room.on_card = account.this_process() + *account.free + kUnlistedOverhead;
  }
  return room;
}

}  // namespace vramtap::tools
