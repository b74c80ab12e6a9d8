#include "tools/analysis/oom.h"

#include <algorithm>
#include <map>
#include <set>

#include "tools/analysis/frameworks.h"
#include "tools/analysis/sites.h"

namespace vramtap::analysis {
namespace {

// More than any context and its kernels have been seen to take.
constexpr uint64_t kMostOverhead = 3072 * kMiB;

// A stretch of a pool's memory in which free neighbours merge.
struct Stretch {
  uint64_t start;
  uint64_t end;
  uint64_t private_pool;
  uint64_t free = 0;
  uint64_t largest_free = 0;
  std::set<const pb::Block*> blocks;
};

std::vector<Stretch> stretches_of(const pb::Snapshot& snapshot, uint32_t pool) {
  std::vector<Stretch> stretches;
  for (const pb::Segment& segment : snapshot.segments()) {
    if (segment.pool() != pool) {
      continue;
    }
    if (segment.expandable() && !stretches.empty() && stretches.back().end == segment.address()) {
      stretches.back().end += segment.size();
    } else {
      stretches.push_back(
          {segment.address(), segment.address() + segment.size(), segment.private_pool()});
    }
  }
  auto block = snapshot.blocks().begin();
  for (Stretch& stretch : stretches) {
    uint64_t at = stretch.start;
    const auto free_up_to = [&](uint64_t address) {
      const uint64_t gap = address > at ? address - at : 0;
      stretch.free += gap;
      stretch.largest_free = std::max(stretch.largest_free, gap);
    };
    for (; block != snapshot.blocks().end() && block->address() < stretch.end; ++block) {
      if (block->pool() == pool && block->address() >= stretch.start) {
        free_up_to(block->address());
        at = block->address() + block->size();
        stretch.blocks.insert(&*block);
      }
    }
    free_up_to(stretch.end);
  }
  return stretches;
}

void look_into_cache(const Evidence& evidence, uint32_t pool, CardAccount& account) {
  constexpr size_t kMostLines = 3;
  std::vector<Stretch> stretches = stretches_of(evidence.snapshot, pool);
  std::ranges::stable_sort(stretches, std::greater(), &Stretch::free);
  std::set<const pb::Block*> pinning;
  uint64_t explained = 0;
  for (Stretch& stretch : stretches) {
    account.largest_free_block =
        std::max(account.largest_free_block.value_or(0), stretch.largest_free);
    account.cached_for_graphs += stretch.private_pool != 0 ? stretch.free : 0;
    if (explained < account.cached / 10 * 8) {
      explained += stretch.free;
      pinning.merge(stretch.blocks);
    }
  }
  while (!pinning.empty() && account.pinned_by.size() < kMostLines) {
    account.pinned_by.push_back(
        blame(evidence.inventory, [&](const Item& item) { return pinning.contains(item.block); }));
    for (const Item* item : account.pinned_by.back().items) {
      pinning.erase(item->block);
    }
  }
}

void count_pools(const Evidence& evidence, uint32_t failed, CardAccount& account) {
  const Catalog& catalog = evidence.places.catalog();
  const pb::Snapshot& then = evidence.snapshot;
  const uint32_t own = catalog.pool(failed).parent() != 0 ? catalog.pool(failed).parent() : failed;
  std::set<uint32_t> opaque;
  for (const pb::PoolSummary& pool : then.pools()) {
    const pb::Pool& traits = catalog.pool(pool.id());
    const uint64_t reserved = pool.reserved().current();
    const bool is_opaque =
        static_cast<Detail>(traits.detail()) == Detail::kReserved && pool.id() != own;
    const uint64_t idle =
        reserved - (is_opaque ? 0 : std::min(pool.allocated().current(), reserved));
    account.reserved = pool.id() == own ? reserved : account.reserved;
    if (pool.has_inside()) {
      continue;  // all of it is in use, to its host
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
  Inventory in_use = evidence.inventory;
  std::erase_if(in_use, [&](const Item& item) { return opaque.contains(item.block->pool()); });
  account.categories = add_up(in_use);
  for (const uint64_t bytes : account.categories.bytes) {
    account.in_use += bytes;
  }
}

// The reading that the failure asked for; if there is none, nothing had changed since the last.
const pb::Card* card_at(const Catalog& catalog, const pb::Failure& failure) {
  constexpr uint64_t kSoonAfter = 2'000'000;
  const pb::Card* found = nullptr;
  for (const pb::Card& card : catalog.cards()) {
    if (card.device() == failure.device() &&
        (found == nullptr ||
         (found->time() < failure.time() && card.time() < failure.time() + kSoonAfter))) {
      found = &card;
    }
  }
  return found;
}

CardAccount account_for(const pb::Failure& failure, const Evidence& evidence) {
  const Catalog& catalog = evidence.places.catalog();
  const pb::DeviceSummary& figures = evidence.figures;
  CardAccount account{.total = catalog.device(failure.device()).total(),
                      .pool = catalog.pool(failure.pool()).name()};
  count_pools(evidence, failure.pool(), account);
  look_into_cache(evidence, failure.pool(), account);
  if (evidence.snapshot.has_overhead()) {
    account.overhead = evidence.snapshot.overhead();
  } else if (figures.has_footprint()) {  // the first sample came after the failure
    account.overhead = overhead_of(figures);
  }
  const pb::Card* card = card_at(catalog, failure);
  const bool is_limited = catalog.device(failure.device()).limited();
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
        is_limited && (!tells_free || card->free() >= failure.size() + 64 * kMiB);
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
  account.unaccounted = static_cast<int64_t>(account.total - account.in_use - account.cached -
                                             account.other_pools - account.overhead.value_or(0) -
                                             account.other_processes - account.free.value_or(0));
  return account;
}

// Largest first: those that held enough for the request, and a real share of the card.
std::vector<FindingKind> blame_holders(const CardAccount& account, uint64_t shortfall) {
  const uint64_t others = account.other_processes + account.hidden_processes();
  const uint64_t ours = account.total - std::min(others, account.total);
  std::multimap<uint64_t, FindingKind, std::greater<>> holders;
  const auto consider = [&](FindingKind kind, uint64_t bytes, uint64_t whole) {
    if (bytes >= std::max({shortfall, whole / 10, uint64_t{1}})) {
      holders.emplace(bytes, kind);
    }
  };
  consider(FindingKind::kOomFragmentation, account.cached, ours);
  consider(FindingKind::kOomOtherPool, account.other_pools, ours);
  consider(FindingKind::kOomOtherProcess, others, account.total);
  std::vector<FindingKind> kinds;
  for (const auto& [bytes, kind] : holders) {
    kinds.push_back(kind);
  }
  return kinds;
}

// What the leaks had taken, if they were still growing when the request failed.
uint64_t grown_by(const Growth& growth, const pb::Failure& failure) {
  const Leak leak = growth.leaks.empty() ? Leak{} : growth.leaks.front().leak;
  return leak.total && !leak.has_stopped && leak.from < failure.time() &&
                 (leak.until <= failure.time() || leak.form == Leak::Form::kOverhead)
             ? leak.total->bytes
             : 0;
}

// The sum of what was asked for, before the pool rounded it.
uint64_t requested_in(const pb::Snapshot& snapshot, uint32_t pool) {
  uint64_t bytes = 0;
  for (const pb::Block& block : snapshot.blocks()) {
    if (block.pool() == pool) {
      bytes += block.has_requested() ? block.requested() : block.size();
    }
  }
  return bytes;
}

// Fills in what the failed pool could still have had.
void measure_room(const Evidence& evidence, Verdict& verdict) {
  const pb::Failure& facts = *verdict.failure.facts;
  const CardAccount& account = verdict.account;
  const auto pool =
      std::ranges::find(evidence.snapshot.pools(), facts.pool(), &pb::PoolSummary::id);
  const uint64_t reserved =
      pool != evidence.snapshot.pools().end() ? pool->reserved().current() : 0;
  const uint64_t free = account.free.value_or(0);
  // A pool that is one large segment cannot give its cache back, but a higher limit would extend
  // it.
  const bool is_one_piece = framework_of(account.pool).preallocates() && reserved != 0;
  const bool tells_cap = facts.has_cap() && facts.cap() < account.total;
  verdict.is_capped =
      !facts.refused() && (tells_cap ? facts.cap() < reserved + free
                                     : free + (is_one_piece ? account.cached : 0) >= facts.size());
  if (verdict.is_capped && tells_cap) {
    verdict.cap = facts.cap();
  }
  const uint64_t may_take = verdict.cap ? *verdict.cap - std::min(*verdict.cap, reserved)
                            : verdict.is_capped || (is_one_piece && !facts.refused()) ? 0
                                                                                      : free;
  verdict.room = std::max(may_take, account.largest_free_block.value_or(
                                        is_one_piece ? account.cached : may_take + account.cached));
  // PyTorch may report a request as it was rounded, by up to a segment for small blocks.
  constexpr uint64_t kMostRounding = 20 * kMiB;
  verdict.fits_if_packed = !account.free || (verdict.is_capped && !verdict.cap) ||
                           requested_in(evidence.snapshot, facts.pool()) + facts.size() <=
                               reserved + (verdict.cap ? may_take : free) + kMostRounding;
}

// As on a card of the cap's size. A job that merely fills its cap is told so by kOomLimit.
std::optional<FindingKind> cause_within_cap(const Verdict& verdict) {
  const CardAccount& account = verdict.account;
  const uint64_t request = verdict.failure.facts->size();
  const uint64_t reserved = account.reserved;
  const uint64_t cap = verdict.cap.value_or(reserved);
  if (verdict.cap && request > cap) {
    return FindingKind::kOomOversized;
  }
  const uint64_t shortfall = request - std::min(request, cap - std::min(cap, reserved));
  return account.largest_free_block &&
                 account.cached >= std::max({shortfall, cap / 10, uint64_t{1}})
             ? std::optional(FindingKind::kOomFragmentation)
             : std::nullopt;
}

}  // namespace

uint64_t CardAccount::hidden_processes() const {
  const auto unexplained = static_cast<uint64_t>(std::max<int64_t>(free ? unaccounted : 0, 0));
  return unexplained - std::min(unexplained, overhead ? 0 : kMostOverhead);
}

Verdict find_verdict(const Failure& failure, const Evidence& evidence, const Growth& growth) {
  const pb::Failure& facts = *failure.facts;
  Verdict verdict{failure, account_for(facts, evidence)};
  const CardAccount& account = verdict.account;
  const auto add = [&](FindingKind kind) {
    verdict.causes.push_back(
        {.kind = kind, .bytes = facts.size(), .place = failure.place, .shape = failure.shape});
  };
  const Blame activations = blame(
      evidence.inventory, [](const Item& item) { return item.category == Category::kActivations; });
  verdict.largest_activations =
      activations.items.empty() ? nullptr : activations.items.front()->place;

  const Catalog& catalog = evidence.places.catalog();
  const pb::Card* card = card_at(catalog, facts);
  verdict.is_simulated = catalog.device(facts.device()).limited();
  // What follows the request is unknown, so the host should have room for it and to spare.
  verdict.could_spill = card != nullptr && facts.size() != 0 &&
                        evidence.figures.spilled().peak() == 0 &&
                        catalog.pool(facts.pool()).parent() == 0 &&
                        facts.pool() != static_cast<uint32_t>(PoolId::kCudaAsync) &&
                        card->host_room() >= facts.size() + account.in_use / 4;

  measure_room(evidence, verdict);
  verdict.limit_variable = share_variable_of(account.pool, catalog);
  if (account.total != 0 &&
      facts.size() > account.total - std::min(account.overhead.value_or(0), account.total)) {
    add(FindingKind::kOomOversized);
    verdict.cap.reset();  // no cap would have been high enough
    return verdict;
  }
  const uint64_t shortfall =
      facts.size() -
      std::min(verdict.is_capped ? verdict.room : account.free.value_or(0), facts.size());
  if (grown_by(growth, facts) >= std::max({shortfall, account.in_use / 10, uint64_t{1}})) {
    verdict.causes.push_back(growth.leaks.front());
    verdict.causes.back().kind = FindingKind::kOomGrowth;
    verdict.causes.back().bytes = facts.size();
  }
  if (verdict.is_capped) {
    if (const std::optional<FindingKind> cause = cause_within_cap(verdict)) {
      add(*cause);
    }
    add(FindingKind::kOomLimit);
    verdict.could_spill = false;  // the driver would still not be asked
    return verdict;
  }
  std::ranges::for_each(blame_holders(account, shortfall), add);
  // A neighbour may hold what was missing, but a job that fills most of the card has itself to
  // shrink.
  const bool fills_card = account.in_use > account.total / 3 * 2 && !verdict.causes.empty() &&
                          (verdict.causes.front().kind == FindingKind::kOomOtherProcess ||
                           verdict.causes.front().kind == FindingKind::kOomOtherPool);
  if (verdict.causes.empty() || fills_card) {
    add(FindingKind::kOomCapacity);
    std::rotate(verdict.causes.begin(), verdict.causes.end() - 1, verdict.causes.end());
  }
  return verdict;
}

}  // namespace vramtap::analysis
