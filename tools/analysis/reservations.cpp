#include <algorithm>
#include <map>
#include <set>

#include "tools/analysis/detectors.h"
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

}  // namespace

std::optional<Finding> detect_idle_cache(const Evidence& evidence) {
  for (const pb::PoolSummary& pool : evidence.figures.pools()) {
    const uint64_t needed = pool.allocated().peak() + pool.pending().peak();
    const Place* maker = maker_of_most_segments(evidence, pool.id());
    if (maker == nullptr || pool.reserved().peak() < needed + std::max(needed, 512 * kMiB)) {
      continue;
    }
    std::set<uint64_t> private_pools;
    for (const pb::Segment& segment : evidence.figures.at_reserved_peak().segments()) {
      private_pools.insert(segment.private_pool());
    }
    private_pools.erase(0);
    return Finding{.kind = FindingKind::kIdleCache,
                   .bytes = pool.reserved().peak() - pool.allocated().peak(),
                   .count = private_pools.size(),
                   .reference = pool.allocated().peak(),
                   .place = maker,
                   .name = evidence.places.catalog().pool(pool.id()).name()};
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
  std::map<uint32_t, const pb::Block*> firsts;
  for (const Item& item : evidence.inventory) {
    const pb::Block*& first = firsts[item.block->pool()];
    first = first == nullptr || item.block->born() < first->born() ? item.block : first;
  }
  for (const auto& [id, first] : firsts) {
    const auto pool = static_cast<PoolId>(id);
    if ((pool == PoolId::kXla || pool == PoolId::kTensorflow) && card != 0 &&
        first->size() >= card / 5) {
      return Finding{.kind = FindingKind::kPreallocation,
                     .bytes = first->size(),
                     .reference = card,
                     .place = &evidence.places.at(first->stack()),
                     .name = catalog.pool(id).name()};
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
  if (tensor > block.size() || block.size() - tensor < std::max(256 * kMiB, tensor / 4)) {
    return std::nullopt;
  }
  return Finding{.kind = FindingKind::kPinnedRounding,
                 .bytes = block.size(),
                 .reference = tensor,
                 .place = &evidence.places.at(block.stack()),
                 .shape = shape};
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
