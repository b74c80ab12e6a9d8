#include "tools/predict/need.h"

#include <set>

#include "proto/ring/card.h"
#include "tools/attribute/frameworks/pools.h"
#include "tools/attribute/sites.h"

namespace vramtap::tools {
namespace {

// An opaque pool is left out, since it may have had nothing in use.
uint64_t surely_in_use(const pb::Snapshot& snapshot, const Catalog& catalog,
                       bool with_rounding = false) {
  uint64_t bytes = 0;
  for (const pb::Block& block : snapshot.blocks()) {
    if (!catalog.is_opaque(block.pool())) {
      bytes += with_rounding ? block.size() : lifetime_of(block).requested_or_size();
    }
  }
  return bytes;
}

// Looks for one line that took at least a fifth of what was free right after the job asked, and
// kept it. Weights and what a step makes have a category, so they do not count.
std::optional<Need::CardSized> card_sized_after(const pb::CardQuery& query,
                                                const ProcessDevice& device) {
  const Origin& asker = device.places.at(query.stack()).origin;
  if (query.free() == 0 || !asker.op.empty() || !asker.asked_by.empty()) {
    return std::nullopt;
  }
  const LargestLine taken = largest_line(device.blocks, [&](const Block& block) {
    const bool may_be_cache =
        block.category == Category::kOther || block.category == Category::kKvCache;
    return may_be_cache && block.birth.time >= query.time() &&
           block.birth.time <= query.followed_until() &&
           !framework_of(device.catalog().pool(block.pool).name()).preallocates();
  });
  // A cache has a block or two for each layer, all alike. Weights come in many sizes.
  std::set<uint64_t> sizes;
  for (const Block* block : taken.blocks) {
    sizes.insert(block->requested_or_size());
  }
  return sizes.size() <= 2 && taken.bytes >= std::max(query.free() / 5, uint64_t{1}) &&
                 taken.bytes <= query.free()
             ? std::optional(Need::CardSized{taken.bytes, query.free(), taken.place()})
             : std::nullopt;
}

std::optional<Need::CardSized> find_card_sized(const ProcessDevice& device) {
  std::optional<Need::CardSized> found = card_sized_after(device.figures.query(), device);
  for (const pb::CardQuery& query : device.figures.other_queries()) {
    found = found ? found : card_sized_after(query, device);
  }
  return found;
}

std::vector<Caveat> caveats_of(const ProcessDevice& device, NeedQualifiers qualifiers) {
  const pb::DeviceSummary& figures = device.figures;
  const pb::PoolSummary* modelled = modelled_pool(figures);
  const bool ran_out = device.final_oom() != nullptr;
  const auto is_unmodelled = [&](const pb::PoolSummary& pool) {
    return &pool != modelled && !pool.has_inside();
  };
  std::vector<Caveat> caveats;
  const auto add_if = [&](bool holds, Caveat caveat) {
    if (holds) {
      caveats.push_back(caveat);
    }
  };
  add_if(ran_out, Caveat::kRanOut);
  add_if(!ran_out && device.trace.is_complete() && !device.trace.ended_well(),
         device.trace.is_snapshot() ? Caveat::kEndsAtDump : Caveat::kEndedEarly);
  add_if(!device.trace.is_complete(), Caveat::kIncomplete);
  add_if(!figures.has_footprint(), Caveat::kOverheadUnknown);
  add_if(!ran_out && device.oom && !device.trace.has_gap(), Caveat::kCaughtOoms);
  add_if(qualifiers.leaks, Caveat::kLeaks);
  add_if(std::ranges::any_of(figures.pools(), is_unmodelled), Caveat::kUnmodelledPool);
  add_if(qualifiers.preallocates, Caveat::kFollowsCard);
  add_if(figures.unmapped().peak() != 0, Caveat::kUnmapped);
  add_if(figures.managed().peak() != 0, Caveat::kManaged);
  add_if(modelled != nullptr && modelled->pending().peak() > modelled->reserved().peak() / 100,
         Caveat::kDeferredFrees);
  return caveats;
}

}  // namespace

const pb::PoolSummary* modelled_pool(const pb::DeviceSummary& figures) {
  const auto found = std::ranges::find_if(figures.pools(), [](const pb::PoolSummary& pool) {
    return static_cast<PoolId>(pool.id()) == kModelledPool && pool.has_pending();
  });
  return found != figures.pools().end() ? &*found : nullptr;
}

Need bound_need(const ProcessDevice& device, NeedQualifiers qualifiers) {
  const Catalog& catalog = device.catalog();
  const pb::DeviceSummary& figures = device.figures;
  const Failure* oom = device.final_oom();
  const bool got_to_end = oom == nullptr && device.trace.is_complete() &&
                          (device.trace.ended_well() || device.trace.is_snapshot());
  Need need{.caveats = caveats_of(device, qualifiers), .card_sized = find_card_sized(device)};
  uint64_t& least = need.required.least;

  if (device.trace.process().snapshot().is_inconsistent()) {  // only its dump is certain
    need.caveats = {Caveat::kIncomplete, Caveat::kOverheadUnknown};
    least = need.least_with_any_setting =
        surely_in_use(figures.at_end(), catalog) + kUnlistedOverhead;
    need.required.lacks_overhead = true;
    return need;
  }

  // Overhead grows, so only the first sample is sure to have been there at the peak.
  const uint64_t overhead = figures.first_overhead() + kUnlistedOverhead;
  least = surely_in_use(figures.at_peak(), catalog) + overhead;
  if (oom != nullptr) {
    least = std::max(least, surely_in_use(*oom->snapshot, catalog) + oom->facts->size() +
                                std::max(oom->snapshot->overhead() + kUnlistedOverhead, overhead));
  }
  need.least_with_any_setting =
      least - (need.card_sized ? std::min(least, need.card_sized->bytes) : 0);
  least = std::max(least, surely_in_use(figures.at_peak(), catalog, true) + overhead);
  // A job that the driver refused needs more than it had then, even if part of that was cached.
  if (oom != nullptr && oom->facts->refused() && oom->facts->has_free() &&
      !qualifiers.preallocates) {
    least =
        std::max(least, oom->snapshot->reserved() + oom->snapshot->overhead() + kUnlistedOverhead +
                            std::min(oom->facts->free(), oom->facts->size()));
  }
  need.required.lacks_overhead = !figures.has_footprint();
  need.required.margin = qualifiers.margin;
  if (const pb::PoolSummary* pool = modelled_pool(figures); pool != nullptr && qualifiers.margin) {
    // Until a replay tells better. Real cards have reserved up to 9% more or less.
    const uint64_t cached =
        pool->reserved().peak() - std::min(pool->reserved().peak(), pool->allocated().peak());
    need.by_address.reserved = {cached, pool->reserved().peak() / 10};
  }
  // A job is not expected to have been within a few percent of its end when it ran out.
  if (oom != nullptr && qualifiers.margin) {
    need.required.margin = Margin{};
  }
  if (got_to_end) {
    need.required.most =
        kUnlistedOverhead + (figures.has_footprint() && figures.spilled().peak() == 0
                                 ? figures.footprint().peak()
                                 : figures.reserved().peak() + device.overhead());
    least = std::min(least, *need.required.most);
  }

  for (const pb::PoolSummary& pool : figures.pools()) {
    const uint64_t in_use = catalog.is_opaque(pool.id()) ? 0 : pool.allocated().peak();
    const std::optional<uint64_t> most = std::max(in_use, pool.reserved().peak());
    need.pools.push_back({catalog.pool(pool.id()).name(),
                          {in_use, got_to_end ? most : std::nullopt},
                          &pool == modelled_pool(figures)});
  }
  need.allow_for_card_sized();
  return need;
}

}  // namespace vramtap::tools
