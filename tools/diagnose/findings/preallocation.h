// A pool took a large share of the card at its first use. `bytes` is what it took.
#pragma once

#include <cmath>

#include "tools/attribute/frameworks/pools.h"
#include "tools/diagnose/finding_base.h"

namespace vramtap::tools {

struct Preallocation : FindingBase {
  static constexpr std::string_view kName = "preallocation";
  static constexpr int kRank = 100;
  std::string_view pool;
  std::string_view variable;  // that sets the share, if the framework has one
  uint64_t card;
  uint64_t most_in_use;
  std::optional<double> enough;  // a share of the card; nothing if the pool's use is not seen

  static std::optional<Preallocation> find(const ProcessDevice& device) {
    const uint64_t card = device.card().total();
    for (const pb::PoolSummary& pool : device.figures.pools()) {
      const std::string_view name = device.catalog().pool(pool.id()).name();
      const FindingBase first = first_reservation(pool, device);
      if (!framework_of(name).preallocates() || card == 0 ||
          first.bytes < threshold::kPreallocation.of(card)) {
        continue;
      }
      Preallocation finding{first, name, share_variable_of(name, device.catalog()), card,
                            pool.allocated().peak()};
      if (device.catalog().is_opaque(pool.id())) {
        return finding;
      }
      const double enough =
          pool.has_untouched()
              ? threshold::kMarginWithBlocks * static_cast<double>(first.bytes - pool.untouched())
              : threshold::kMarginWithTotals * static_cast<double>(pool.allocated().peak());
      finding.enough = std::max(std::ceil(100 * enough / static_cast<double>(card)), 1.0) / 100;
      const bool has_failed =
          std::ranges::any_of(device.trace.summary.failures(), [&](const pb::Failure& failure) {
            return failure.is_oom() && failure.pool() == pool.id();
          });
      if (enough < threshold::kMostlyUsed * static_cast<double>(first.bytes) && !has_failed) {
        return finding;
      }
    }
    return std::nullopt;
  }

  static FindingBase first_reservation(const pb::PoolSummary& pool, const ProcessDevice& device) {
    if (pool.has_largest_segment()) {
      // A pool that grows as it needs to has other segments too.
      const pb::Segment& segment = pool.largest_segment();
      const bool is_all =
          pool.reserved().peak() - segment.size() < threshold::kOtherSegments.of(segment.size());
      return {is_all ? segment.size() : 0, &device.places.at(segment.stack())};
    }
    Block first{{}, &device.places.at(0)};
    for (const Block& block : device.blocks) {
      if (block.pool == pool.id() && (first.size == 0 || block.birth.time < first.birth.time)) {
        first = block;
      }
    }
    return {first.size, first.place};
  }
};

}  // namespace vramtap::tools
