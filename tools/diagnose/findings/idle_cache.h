// A pool reserved far more than it ever had in use. `bytes` is the surplus.
#pragma once

#include "tools/attribute/frameworks/pools.h"
#include "tools/diagnose/finding_base.h"

namespace vramtap::tools {

struct IdleCache : FindingBase {
  static constexpr std::string_view kName = "idle_cache";
  static constexpr int kRank = 80;
  // Where the surplus lay when the pool had reserved most.
  struct Unknown {};
  struct InPrivatePools {
    uint64_t pools;
    uint64_t bytes;
    uint64_t segments;
    uint64_t graphs;  // that the job captured; 0 also in a trace of format 1
  };
  struct OnStreams {
    uint64_t streams;
  };
  struct InSmallSegments {
    uint64_t sizes;
  };
  using Cause = std::variant<Unknown, InPrivatePools, OnStreams, InSmallSegments>;

  std::string_view pool;
  uint64_t most_in_use;
  bool has_settings;  // that `fit` can try
  Cause cause;

  static std::optional<IdleCache> find(const ProcessDevice& device) {
    if (device.trace.lacks_start()) {  // an earlier peak may have needed that much
      return std::nullopt;
    }
    for (const pb::PoolSummary& pool : device.figures.pools()) {
      const uint64_t needed = pool.allocated().peak() + pool.pending().peak();
      const std::string_view name = device.catalog().pool(pool.id()).name();
      const Place* maker = maker_of_most_segments(device, pool.id());
      if (maker != nullptr && !pool.has_inside() && !framework_of(name).preallocates() &&
          pool.reserved().peak() >= needed + threshold::kIdleCache.of(needed)) {
        const uint64_t surplus = pool.reserved().peak() - pool.allocated().peak();
        return IdleCache{{surplus, maker},
                         name,
                         pool.allocated().peak(),
                         name == kModelledPoolName,
                         find_cause(device.figures, pool.id(), threshold::kExplained.of(surplus))};
      }
    }
    return std::nullopt;
  }

  static const Place* maker_of_most_segments(const ProcessDevice& device, uint32_t pool) {
    std::map<std::optional<Frame>, std::pair<uint64_t, const Place*>> lines;
    for (const pb::Segment& segment : device.figures.at_reserved_peak().segments()) {
      if (segment.pool() == pool) {
        const Place& place = device.places.at(segment.stack());
        auto& [bytes, maker] = lines[line_of(place.origin)];
        bytes += segment.size();
        maker = &place;
      }
    }
    const auto most =
        std::ranges::max_element(lines, {}, [](const auto& line) { return line.second.first; });
    return most != lines.end() ? most->second.second : nullptr;
  }

  // The first that accounts for `least` bytes.
  static Cause find_cause(const pb::DeviceSummary& figures, uint32_t pool, uint64_t least) {
    std::set<uint64_t> private_pools;
    InPrivatePools in_private{.graphs = figures.graphs_captured()};
    std::map<uint64_t, uint64_t> by_stream;
    std::map<uint64_t, uint64_t> by_size;
    uint64_t on_streams = 0;
    uint64_t on_busiest = 0;
    for (const pb::Segment& segment : figures.at_reserved_peak().segments()) {
      if (segment.pool() == pool && segment.private_pool() != 0) {
        in_private.pools += private_pools.insert(segment.private_pool()).second ? 1 : 0;
        in_private.bytes += segment.size();
        ++in_private.segments;
      } else if (segment.pool() == pool && segment.has_stream()) {
        on_busiest = std::max(on_busiest, by_stream[segment.stream()] += segment.size());
        on_streams += segment.size();
        by_size[segment.size()] += segment.expandable() ? 0 : segment.size();
      }
    }
    uint64_t in_smaller = 0;
    for (const auto& [size, bytes] : by_size) {
      in_smaller += size != by_size.rbegin()->first ? bytes : 0;
    }
    return in_private.bytes >= least          ? Cause(in_private)
           : on_streams - on_busiest >= least ? Cause(OnStreams{by_stream.size()})
           : in_smaller >= least              ? Cause(InSmallSegments{by_size.size()})
                                              : Cause(Unknown{});
  }
};

}  // namespace vramtap::tools
