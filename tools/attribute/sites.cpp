#include "tools/attribute/sites.h"

#include <algorithm>
#include <map>

#include "tools/attribute/modules.h"
#include "tools/attribute/retainers.h"
#include "tools/load/segments.h"

namespace vramtap::tools {
namespace {

uint64_t private_pool_of(const Block& block, const pb::Snapshot& snapshot) {
  const auto& segments = snapshot.segments();
  const auto after = std::ranges::upper_bound(segments, block.address, {}, &pb::Segment::address);
  if (after == segments.begin()) {
    return 0;
  }
  const pb::Segment& segment = *std::prev(after);
  return segment.pool() == block.pool && contains(segment, block.address) ? segment.private_pool()
                                                                          : 0;
}

// Two calls on one source line are one place, whatever their addresses.
Frame without_address(Frame frame) {
  frame.address = frame.function.empty() && frame.file.empty() ? frame.address : 0;
  return frame;
}

// Stacks with different ids may read the same.
struct ByText {
  bool operator()(const Stack* one, const Stack* other) const {
    const auto order = std::lexicographical_compare_three_way(
        one->frames.begin(), one->frames.end(), other->frames.begin(), other->frames.end(),
        [](const Frame& left, const Frame& right) {
          return without_address(left) <=> without_address(right);
        });
    return std::is_neq(order)
               ? std::is_lt(order)
               : std::tie(one->node, one->forward) < std::tie(other->node, other->forward);
  }
};

template <class Key, class Value>
std::vector<Value> largest_first(std::map<Key, Value>& groups) {
  std::vector<Value> values;
  values.reserve(groups.size());
  for (auto& [key, value] : groups) {
    values.push_back(std::move(value));
  }
  std::ranges::stable_sort(values, std::greater(), &Value::bytes);
  return values;
}

}  // namespace

std::vector<Site> sites_of(const pb::Snapshot& snapshot, const Blocks& blocks,
                           const Catalog& catalog) {
  std::map<const Stack*, size_t, ByText> numbers;
  std::map<const Place*, size_t> number_by_place;
  std::map<std::tuple<size_t, uint32_t, std::string, Category>, Site> sites;
  std::map<Site*, std::vector<const Block*>> members;
  for (const Block& block : blocks) {
    const auto [number, is_new] = number_by_place.try_emplace(block.place);
    if (is_new) {
      number->second = numbers.try_emplace(&block.place->stack, numbers.size()).first->second;
    }
    Site* site = &sites[{number->second, block.pool, shape_key(block.shape), block.category}];
    members[site].push_back(&block);
    site->pool = catalog.pool(block.pool).name();
    site->place = block.place;
    site->shape = block.shape;
    site->category = block.category;
    site->bytes += block.size;
    site->count += 1;
    site->idle += block.usage == Usage::kIdle ? block.size : 0;
    if (block.usage == Usage::kDead) {
      site->dead += block.size;
      site->last_use = block.used_at;
    }
    site->requested = site->requested && block.requested
                          ? std::optional(*site->requested + *block.requested)
                          : std::nullopt;
    if (block.stream) {
      site->streams.insert(*block.stream);
    }
    if (const uint64_t pool = private_pool_of(block, snapshot); pool != 0) {
      site->private_pools.insert(pool);
    }
  }
  for (const auto& [site, own] : members) {
    site->retainer = main_retainer(own);
    site->retainer_is_inferred =
        site->retainer != nullptr && std::ranges::all_of(own, [](const Block* block) {
          return block->retainer == nullptr || block->retainer_is_inferred;
        });
    site->module = common_module(own);
  }
  return largest_first(sites);
}

std::vector<DirectUse> direct_uses_of(const std::vector<Site>& sites) {
  std::map<std::string_view, DirectUse> uses;
  for (const Site& site : sites) {
    if (site.pool.empty()) {
      const Origin& origin = site.place->origin;
      const std::string_view library = origin.asked_by.empty() ? origin.package : origin.asked_by;
      DirectUse& use = uses.try_emplace(library, DirectUse{library}).first->second;
      use.bytes += site.bytes;
      use.count += site.count;
    }
  }
  return largest_first(uses);
}

std::optional<Frame> line_of(const Origin& origin) {
  const std::optional<Frame>& frame = origin.forward ? origin.forward
                                      : origin.user  ? origin.user
                                                     : origin.library;
  return frame ? std::optional(without_address(*frame)) : std::nullopt;
}

std::vector<Line> lines_of(const std::vector<Site>& sites) {
  uint64_t total = 0;
  std::map<std::optional<Frame>, uint64_t> bytes_by_frame;
  for (const Site& site : sites) {
    total += site.bytes;
    bytes_by_frame[line_of(site.place->origin)] += site.bytes;
  }
  std::map<std::pair<std::optional<Frame>, std::string>, Line> lines;
  for (const Site& site : sites) {
    const Origin& origin = site.place->origin;
    Line named{.frame = line_of(origin)};
    named.called = bytes_by_frame[named.frame] > total / 2 ? label_of(origin) : origin.called;
    Line& line = lines.try_emplace({named.frame, named.called}, named).first->second;
    line.bytes += site.bytes;
    line.count += site.count;
  }
  return largest_first(lines);
}

LargestLine largest_line(const Blocks& blocks, const std::function<bool(const Block&)>& is_chosen) {
  std::map<std::optional<Frame>, LargestLine> lines;
  uint64_t total = 0;
  for (const Block& block : blocks) {
    if (is_chosen(block)) {
      LargestLine& line = lines[line_of(block.place->origin)];
      line.bytes += block.size;
      line.blocks.push_back(&block);
      total += block.size;
    }
  }
  LargestLine largest = lines.empty() ? LargestLine{} : largest_first(lines).front();
  std::ranges::stable_sort(largest.blocks, std::greater(), &Block::size);
  largest.total = total;
  return largest;
}

}  // namespace vramtap::tools
