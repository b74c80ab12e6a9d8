#include "tools/analysis/finding.h"

#include <algorithm>
#include <map>

#include "tools/analysis/sites.h"

namespace vramtap::analysis {

Blame blame(const Inventory& inventory, const std::function<bool(const Item&)>& passes) {
  std::map<std::optional<Frame>, Blame> lines;
  uint64_t total = 0;
  for (const Item& item : inventory) {
    if (passes(item)) {
      Blame& line = lines[line_of(item.place->origin).frame];
      line.bytes += item.block->size();
      line.items.push_back(&item);
      total += item.block->size();
    }
  }
  if (lines.empty()) {
    return {};
  }
  Blame worst = std::ranges::max_element(lines, {}, [](const auto& line) {
                  return line.second.bytes;
                })->second;
  std::ranges::stable_sort(worst.items, std::greater(),
                           [](const Item* item) { return item->block->size(); });
  worst.total = total;
  return worst;
}

}  // namespace vramtap::analysis
