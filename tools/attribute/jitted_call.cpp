#include "tools/attribute/jitted_call.h"

#include <algorithm>
#include <map>

#include "tools/attribute/frameworks/calls.h"
#include "tools/attribute/sites.h"

namespace vramtap::tools {

// XLA takes all of a call's buffers before it launches anything, so they are born at one tick.
std::optional<JittedCall> jitted_call_at(const Blocks& blocks, const pb::DeviceSummary& device) {
  const auto youngest =
      std::ranges::max_element(blocks, {}, [](const Block& block) { return block.birth.time; });
  if (youngest == blocks.end() || !is_in_jitted_call(*youngest->place) ||
      youngest->uses.end <= youngest->uses.born) {
    return std::nullopt;
  }
  JittedCall call{youngest->place};
  const auto is_on_its_line = [&](const Place* place) {
    return place != nullptr && line_of(place->origin) == line_of(call.place->origin);
  };
  std::multimap<uint64_t, const Block*> outputs;  // by requested size
  std::vector<const Block*> older;
  for (const Block& block : blocks) {
    if (block.pool != youngest->pool) {
      continue;
    }
    if (block.place != call.place || block.uses.born != youngest->uses.born) {
      older.push_back(&block);
    } else if (block.category == Category::kTemporaries) {
      call.temporaries += block.size;
    } else {
      call.outputs += block.size;
      outputs.emplace(block.requested_or_size(), &block);
    }
  }
  for (const Block* block : older) {
    const auto output = outputs.find(block->requested_or_size());
    // What is freed only as the job ends was not dropped for this call's result.
    const bool is_replaced =
        output != outputs.end() && block->death && !output->second->died_by(block->death->time) &&
        (block->uses.end < device.uses().ticks() || is_on_its_line(block->place));
    if (is_replaced) {
      // Not the block's size: the pool's rounding differs from call to call, and would not go away.
      call.donatable += block->requested_or_size();
      outputs.erase(output);
      call.largest_donatable = std::max(call.largest_donatable, block->requested_or_size());
    }
    if (is_replaced || (block->uses.next != 0 && is_on_its_line(block->used_at))) {
      call.inputs += block->size;
    }
  }
  return call;
}

}  // namespace vramtap::tools
