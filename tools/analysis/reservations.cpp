#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <set>

#include "tools/analysis/detectors.h"
#include "tools/analysis/frameworks.h"
#include "tools/analysis/sites.h"

namespace vramtap::analysis {
namespace {

const Place* maker_of_most_segments(const Evidence& evidence, uint32_t pool) {
  std::map<std::optional<Frame>, std::pair<uint64_t, const Place*>> lines;
  for (const pb::Segment& segment : evidence.figures.at_reserved_peak().segments()) {
    if (segment.pool() == pool) {
      const Place& place = evidence.places.at(segment.stack());
      auto& [bytes, maker] = lines[line_of(place.origin).frame];
      bytes += segment.size();
      maker = &place;
    }
  }
  const auto most =
      std::ranges::max_element(lines, {}, [](const auto& line) { return line.second.first; });
  return most != lines.end() ? most->second.second : nullptr;
}

// The size and stack of what a pool took at its first use.
std::pair<uint64_t, uint32_t> reservation_of(const pb::PoolSummary& pool,
                                             const Evidence& evidence) {
  if (pool.has_largest_segment()) {
    // One that grows as needed has smaller segments too.
    const pb::Segment& segment = pool.largest_segment();
    const bool is_all = pool.reserved().peak() - segment.size() < segment.size() / 10;
    return {is_all ? segment.size() : 0, segment.stack()};
  }
  const pb::Block* first = &pb::Block::default_instance();
  for (const Item& item : evidence.inventory) {
    if (item.block->pool() == pool.id() &&
        (first->size() == 0 || item.block->born() < first->born())) {
      first = item.block;
    }
  }
  return {first->size(), first->stack()};
}

// A cause must account for half of the excess.
IdleCache locate_cache(const pb::DeviceSummary& figures, uint32_t pool, uint64_t excess) {
  const pb::Snapshot& snapshot = figures.at_reserved_peak();
  std::set<uint64_t> private_pools;
  IdleCache in_private{.cause = IdleCache::Cause::kPrivatePools,
                       .graphs = figures.graphs_captured()};
  std::map<uint64_t, uint64_t> by_stream;
  std::map<uint64_t, uint64_t> by_size;
  uint64_t on_streams = 0;
  for (const pb::Segment& segment : snapshot.segments()) {
    if (segment.pool() == pool && segment.private_pool() != 0) {
      private_pools.insert(segment.private_pool());
      in_private.bytes += segment.size();
      ++in_private.segments;
    } else if (segment.pool() == pool && segment.has_stream()) {
      by_stream[segment.stream()] += segment.size();
      on_streams += segment.size();
      by_size[segment.size()] += segment.expandable() ? 0 : segment.size();
    }
  }
  in_private.count = private_pools.size();
  if (in_private.bytes >= excess / 2) {
    return in_private;
  }
  uint64_t busiest = 0;
  for (const auto& [stream, bytes] : by_stream) {
    busiest = std::max(busiest, bytes);
  }
  if (on_streams - busiest >= excess / 2) {
    return {IdleCache::Cause::kStreams, by_stream.size(), on_streams - busiest};
  }
  uint64_t in_smaller = 0;
  for (const auto& [size, bytes] : by_size) {
    in_smaller += size != by_size.rbegin()->first ? bytes : 0;
  }
  return in_smaller >= excess / 2 ? IdleCache{IdleCache::Cause::kSizes, by_size.size()}
                                  : IdleCache{};
}

bool has_failed(const pb::PoolSummary& pool, const Evidence& evidence) {
  return std::ranges::any_of(evidence.summary.failures(), [&](const pb::Failure& failure) {
    return failure.is_oom() && failure.pool() == pool.id();
  });
}

}  // namespace

std::optional<Finding> detect_idle_cache(const Evidence& evidence) {
  for (const pb::PoolSummary& pool : evidence.figures.pools()) {
    const uint64_t needed = pool.allocated().peak() + pool.pending().peak();
    const Place* maker = maker_of_most_segments(evidence, pool.id());
    const std::string_view name = evidence.places.catalog().pool(pool.id()).name();
    if (maker == nullptr || pool.has_inside() || framework_of(name).preallocates() ||
        pool.reserved().peak() < needed + std::max(needed, 512 * kMiB)) {
      continue;
    }
    const uint64_t excess = pool.reserved().peak() - pool.allocated().peak();
    return Finding{.kind = FindingKind::kIdleCache,
                   .bytes = excess,
                   .reference = pool.allocated().peak(),
                   .place = maker,
                   .name = name,
                   .cache = locate_cache(evidence.figures, pool.id(), excess)};
  }
  return std::nullopt;
}

std::optional<Finding> detect_pending_frees(const Evidence& evidence) {
  const pb::Block& block = evidence.figures.most_pending();
  for (const pb::PoolSummary& pool : evidence.figures.pools()) {
    // One block, or two, waiting for a stream is how overlapping works.
    if (pool.pending().peak() >=
        std::max({256 * kMiB, pool.reserved().peak() / 4, 3 * block.size()})) {
      return Finding{.kind = FindingKind::kPendingFrees,
                     .bytes = pool.pending().peak(),
                     .place = &evidence.places.at(block.stack()),
                     .shape = evidence.places.catalog().shape(block.shape())};
    }
  }
  return std::nullopt;
}

std::optional<Finding> detect_preallocation(const Evidence& evidence) {
  const Catalog& catalog = evidence.places.catalog();
  const uint64_t card = catalog.device(evidence.figures.ordinal()).total();
  for (const pb::PoolSummary& pool : evidence.figures.pools()) {
    const std::string_view name = catalog.pool(pool.id()).name();
    const auto [bytes, stack] = reservation_of(pool, evidence);
    if (!framework_of(name).preallocates() || card == 0 || bytes < card / 5) {
      continue;
    }
    Finding finding{.kind = FindingKind::kPreallocation,
                    .bytes = bytes,
                    .reference = card,
                    .place = &evidence.places.at(stack),
                    .name = name,
                    .setting = share_variable_of(name, catalog)};
    if (static_cast<Detail>(catalog.pool(pool.id()).detail()) == Detail::kReserved) {
      return finding;
    }
    // Blocks are placed a little differently in a smaller pool. With totals alone, the gaps between
    // them are not known at all.
    const double enough = pool.has_untouched()
                              ? 1.05 * static_cast<double>(bytes - pool.untouched())
                              : 1.25 * static_cast<double>(pool.allocated().peak());
    finding.count = pool.allocated().peak();
    finding.fraction = std::max(std::ceil(100 * enough / static_cast<double>(card)), 1.0) / 100;
    if (enough < 0.75 * static_cast<double>(bytes) && !has_failed(pool, evidence)) {
      return finding;
    }
  }
  return std::nullopt;
}

std::optional<Finding> detect_pinned_rounding(const Evidence& evidence) {
  const pb::Block& block = evidence.figures.largest_pinned();
  const pb::Shape* shape = evidence.places.catalog().shape(block.shape());
  if (shape == nullptr) {
    return std::nullopt;
  }
  uint64_t tensor = shape->item_bytes();
  for (const int64_t size : shape->sizes()) {
    tensor *= static_cast<uint64_t>(size);
  }
  if (tensor > block.size() || !std::has_single_bit(block.size()) ||
      block.size() - tensor < std::max(256 * kMiB, tensor / 4)) {
    return std::nullopt;
  }
  return Finding{.kind = FindingKind::kPinnedRounding,
                 .bytes = block.size(),
                 .reference = tensor,
                 .place = &evidence.places.at(block.stack()),
                 .shape = shape,
                 .setting = evidence.places.catalog().has_package_from("torch", 2, 13)
                                ? "pinned_max_round_threshold_mb"
                                : ""};
}

std::optional<Finding> detect_idle_context(const Evidence& evidence) {
  const pb::DeviceSummary& figures = evidence.figures;
  const uint64_t used =
      std::max({figures.allocated().peak(), figures.imported().peak(), figures.managed().peak()});
  if (used >= kMiB || figures.context_stack() == 0 || evidence.at_oom) {
    return std::nullopt;
  }
  return Finding{.kind = FindingKind::kIdleContext,
                 .bytes = figures.footprint().peak(),
                 .place = &evidence.places.at(figures.context_stack())};
}

}  // namespace vramtap::analysis
