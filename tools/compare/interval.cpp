#include "tools/compare/interval.h"

#include <algorithm>

namespace vramtap::tools {
namespace {

// The example is the largest of the blocks that are alive at only this instant.
void add_block(const Block& block, bool is_its_own, SiteBlocks& site) {
  site.bytes += block.size;
  ++site.count;
  site.are_alike &= !site.example ||
                    (site.example->size == block.size && site.example->shape_id == block.shape_id);
  if (!site.example || (is_its_own && block.size >= site.example->size)) {
    site.example = block;
  }
}

ChangeKind kind_of_change(const SiteChange& site) {
  if (site.before.count == 0 || site.after.count == 0) {
    return site.delta() > 0 ? ChangeKind::kNew : ChangeKind::kGone;
  }
  if (site.before.count != site.after.count) {
    return site.after.count > site.before.count ? ChangeKind::kMoreBlocks
                                                : ChangeKind::kFewerBlocks;
  }
  return site.delta() > 0 ? ChangeKind::kLargerBlocks : ChangeKind::kSmallerBlocks;
}

PairDiff compare_device(const DeviceReport& from, const DeviceReport& to) {
  const Blocks earlier = from.blocks_at(*from.chosen);
  const Blocks later = to.blocks_at(*to.chosen);
  // A loop's first step often runs other code than the rest, so blocks go by their line, and by
  // what it called.
  std::map<std::tuple<std::string_view, uint32_t, std::string_view>, SiteChange> sites;
  const auto site_of = [&](const Block& block) -> SiteChange& {
    const Frame line = line_of(block.place->origin).value_or(Frame{});
    return sites[{line.file, line.line, block.place->origin.op}];
  };
  for (const Block& block : earlier) {
    add_block(block, block.died_by(to.chosen->time()), site_of(block).before);
  }
  for (const Block& block : later) {
    add_block(block, block.birth.time > from.chosen->time(), site_of(block).after);
  }
  PairDiff diff{
      from, to, {}, {}, changed_retainers(earlier, later), changed_modules(earlier, later)};
  for (auto& [key, site] : sites) {
    const std::optional<Block> shown =
        site.after.example ? site.after.example : site.before.example;
    if (site.delta() != 0 && shown) {
      site.shown = *shown;
      site.changes = {kind_of_change(site)};
      diff.sites.push_back(std::move(site));
    }
  }
  std::ranges::stable_sort(diff.sites, std::greater(),
                           [](const SiteChange& site) { return size_of_change(site.delta()); });
  return diff;
}

}  // namespace

Interval compare_instants(const Report& from, const Report& to) {
  const Devices earlier = devices_of(from);
  const Devices later = devices_of(to);
  Interval interval;
  for (size_t index = 0; index < earlier.size(); ++index) {
    if (earlier[index]->chosen != nullptr && later[index]->chosen != nullptr) {
      interval.pairs.push_back(compare_device(*earlier[index], *later[index]));
    } else {
      interval.left_out.push_back(later[index]);
    }
  }
  return interval;
}

}  // namespace vramtap::tools
