#include "tools/load/segments.h"
#include "tools/output/html/parts.h"
#include "tools/output/html/timeline.h"
#include "tools/output/text/names.h"
#include "tools/output/text/words.h"

namespace vramtap::tools {
namespace {

Json amounts_json(const GroupAmounts& amounts) {
  Json flat = Json::array();
  for (const auto& [group, amount] : amounts) {
    flat.insert(flat.end(), {group, amount.bytes, amount.count, amount.rounding});
  }
  return flat;
}

Json dead_changes_json(const DeadChanges& changes) {
  Json flat = Json::array();
  for (const auto& [group, bytes] : changes) {
    flat.insert(flat.end(), {group, bytes});
  }
  return flat;
}

// Neighbouring blocks smaller than `grain` are drawn as one piece.
Json segment_json(const pb::Segment& segment, const KeyInstant& key, uint64_t grain,
                  const Catalog& catalog) {
  std::vector<std::array<int64_t, 3>> pieces;  // offset, size and group
  uint64_t used = 0;
  const auto add_piece = [&](const Block& block) {
    constexpr uint64_t kLargest = uint64_t{1} << 53;  // that JavaScript can count to
    const auto offset = static_cast<int64_t>((block.address - segment.address()) % kLargest);
    const auto size = static_cast<int64_t>(block.size % kLargest);
    used += block.size;
    if (!pieces.empty() && block.size < grain &&
        static_cast<uint64_t>(offset - pieces.back()[0]) < grain) {
      pieces.back() = {pieces.back()[0], offset + size - pieces.back()[0], -1};
    } else {
      pieces.push_back({offset, size, key.group_of_block[&block - key.blocks.data()]});
    }
  };
  walk_segment(segment, key.blocks, add_piece, [](uint64_t /*address*/, uint64_t /*size*/) {});
  return {{"size", segment.size()},
          {"used", used},
          {"stream", or_null(segment.has_stream(), std::to_string(segment.stream()))},
          {"isPrivate", segment.private_pool() != 0},
          {"blocks", pieces},
          {"pool", pool_text(catalog.pool(segment.pool()).name())}};
}

Json map_json(const KeyInstant& key, const DeviceReport& device, size_t shares) {
  const auto is_outermost = [&](const pb::Segment& segment) {
    return std::ranges::none_of(device.figures.pools(), [&](const pb::PoolSummary& pool) {
      return pool.id() == segment.pool() && pool.has_inside();
    });
  };
  std::vector<pb::Segment> segments = join_expandable(key.snapshot->segments(), is_outermost);
  std::ranges::stable_sort(segments, std::greater(), &pb::Segment::size);
  const size_t count = segments.size();
  segments.resize(std::min(count, 1200 / shares + 40));
  const uint64_t most_pieces = 8000 / shares;
  const uint64_t grain =
      key.blocks.size() > most_pieces ? key.snapshot->reserved() / most_pieces : 0;
  const auto one_json = [&](const pb::Segment& segment) {
    return segment_json(segment, key, grain, device.catalog());
  };
  return {{"segments", list(segments, one_json)}, {"count", count}};
}

Json key_instant_json(const KeyInstant& key, const Json& map) {
  constexpr std::array kNames = {"peak", "oom", "end"};
  return {{"what", kNames[static_cast<size_t>(key.what)]},
          {"time", seconds(key.snapshot->time())},
          {"allocated", key.snapshot->allocated()},
          {"reserved", key.snapshot->reserved()},
          {"request", key.failure != nullptr ? Json(key.failure->facts->size()) : Json()},
          {"amounts", amounts_json(key.amounts)},
          {"dead", dead_changes_json(key.dead)},
          {"map", map}};
}

void add_groups(const Timeline& timeline, const DeviceReport& device, CallTree& tree, Json& json) {
  const Catalog& catalog = device.catalog();
  const std::string& directory = device.process().directory();
  std::map<std::string, size_t> line_numbers;
  std::map<uint32_t, Json> by_stack;
  Json lines = Json::array();
  json["groups"] = list(timeline.groups, [&](const BlockGroup& group) {
    Json& known = by_stack[group.stack];
    if (known.is_null()) {
      const Place& place = device.places.at(group.stack);
      const Json line = line_json(place, directory);
      const auto [entry, is_new] = line_numbers.try_emplace(line.dump(), line_numbers.size());
      if (is_new) {
        lines.push_back(line);
      }
      known = {{"line", entry->second},
               {"folded", tree.add_folded(place, directory)},
               {"whole", tree.add_whole(place, directory)}};
    }
    Json one = known;
    const pb::Shape* shape = catalog.shape(group.shape);
    one["category"] = group.category;
    one["dtype"] = shape != nullptr ? printable(shape->dtype()) : "";
    one["shape"] = shape != nullptr ? shape_text(*shape) : group.has_many_shapes ? "various" : "";
    one["pool"] = pool_text(catalog.pool(group.pool).name());
    return one;
  });
  json["lines"] = std::move(lines);
}

}  // namespace

Json timeline_json(const DeviceReport& device, size_t shares, bool with_maps) {
  const Timeline timeline = timeline_of(device, shares);
  Json json = {{"duration", seconds(device.trace.summary.time())},
               {"hasTimes", device.trace.has_times()}};
  CallTree tree;
  add_groups(timeline, device, tree, json);
  json["samples"] = list(timeline.samples, [](const TimelinePoint& sample) -> Json {
    return {{"turn", sample.instant.number},
            {"time", seconds(sample.instant.time)},
            {"allocated", sample.levels.allocated},
            {"reserved", sample.levels.reserved},
            {"reservedHigh", sample.highs.reserved},
            {"footprintHigh", optional_json(sample.highs.footprint)},
            {"amounts", amounts_json(sample.changed)},
            {"dead", dead_changes_json(sample.dead)}};
  });
  json["landmarks"] = list(timeline.key_instants, [&](const KeyInstant& key) {
    const bool has_map = with_maps && key.what != KeyInstant::What::kEnd;
    Json one = key_instant_json(key, has_map ? map_json(key, device, shares) : Json());
    one["paths"] =
        path_weights_json(changed_modules({}, key.blocks), changed_retainers({}, key.blocks), tree);
    return one;
  });
  json["tree"] = tree.json();
  json["marks"] = list(timeline.marks, [&](const Timeline::Mark& mark) -> Json {
    return {{"name", excerpt(device.catalog().mark_name(mark.name), 100)}, {"turn", mark.number}};
  });
  const std::optional<Steps>& steps = device.steps;
  json["steps"] = list((steps ? *steps->loop : pb::Loop::default_instance()).steps(),
                       [](const pb::Steps& some) -> Json {
                         return {{"number", some.last()}, {"time", seconds(some.time())}};
                       });
  const pb::Timeline& coarse = device.figures.timeline();
  const pb::Summary& summary = device.trace.summary;
  json["coarse"] = summary.thinned()
                       ? Json{{"step", seconds(coarse.step())},
                              {"allocated", coarse.allocated()},
                              {"from", seconds(summary.left_out_from())},
                              {"to", seconds(std::min(summary.left_out_to(), summary.time()))}}
                       : Json();
  return json;
}

}  // namespace vramtap::tools
