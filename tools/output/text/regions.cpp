#include "tools/output/text/explanation.h"
#include "tools/output/text/words.h"

namespace vramtap::tools {
namespace {

std::string table_of_first(Rows rows, size_t top, std::string_view alignment) {
  const size_t all = rows.size() - 1;
  const size_t shown = rows_to_show(all, top);
  rows.resize(1 + shown);
  return all == 0
             ? ""
             : table(rows, alignment) + (shown < all ? format("  and {} more\n", all - shown) : "");
}

}  // namespace

std::string regions_text(const DeviceReport& device, size_t top) {
  std::vector<RegionFigures> regions = device.regions();
  if (regions.size() > top) {
    std::ranges::stable_sort(regions, std::greater(), &RegionFigures::added);
  }
  Rows rows = {{"peak", "added", "retained"}};
  for (const RegionFigures& region : regions) {
    rows.push_back({bytes_text(region.peak), bytes_text(region.added),
                    signed_bytes_text(region.retained), format("{}×", region.count),
                    excerpt(region.name, 60)});
  }
  return table_of_first(rows, top, "rrrrl");
}

std::string changed_regions_text(const PairDiff& pair, size_t top) {
  Rows rows = {{"peak", "added", "retained"}};
  for (const RegionChange& change : changed_regions(pair)) {
    const RegionFigures before = change.before.value_or(RegionFigures{});
    const RegionFigures after = change.after.value_or(RegionFigures{});
    rows.push_back({signed_bytes_text(change_in(before.peak, after.peak)),
                    signed_bytes_text(change.added()),
                    signed_bytes_text(change_in(before.retained, after.retained)),
                    excerpt(change.name, 60) + (!change.before  ? " (new)"
                                                : !change.after ? " (gone)"
                                                                : "")});
  }
  return table_of_first(rows, top, "rrrl");
}

}  // namespace vramtap::tools
