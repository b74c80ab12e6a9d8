// The blocks of one instant, grouped by where they were made.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "tools/attribute/categories.h"

namespace vramtap::tools {

// The blocks of one shape and category that one stack took from one pool.
struct Site {
  uint64_t bytes = 0;
  uint64_t count = 0;
  std::optional<uint64_t> requested = 0;  // before rounding; nothing if unknown for any block
  std::string_view pool;                  // empty for direct allocations
  std::set<uint64_t> streams;
  std::set<uint64_t> private_pools;
  const Place* place = nullptr;
  const pb::Shape* shape = nullptr;
  Category category = Category::kOther;
  const pb::Retainer* retainer = nullptr;  // of most of its bytes
  bool retainer_is_inferred = false;       // no census saw any of its blocks
  std::string module;                      // what its blocks' modules have in common
  uint64_t dead = 0;
  uint64_t idle = 0;
  const Place* last_use = nullptr;  // of one of its dead blocks
};

// Largest first. They add up to the snapshot's allocated bytes.
std::vector<Site> sites_of(const pb::Snapshot& snapshot, const Blocks& blocks,
                           const Catalog& catalog);

// Sites grouped by the user's own line, whatever library frames lie inside it.
struct Line {
  uint64_t bytes = 0;
  uint64_t count = 0;
  std::optional<Frame> frame;  // nothing if no frame of the stack is worth naming
  std::string called;
};

std::optional<Frame> line_of(const Origin& origin);

// Largest first. If one line of the user's holds most of the memory, as trainer.train() would, it
// is split by the innermost frame outside the framework.
std::vector<Line> lines_of(const std::vector<Site>& sites);

// Of some chosen blocks, those of the line that holds most.
struct LargestLine {
  uint64_t total = 0;  // of the chosen blocks on all lines
  uint64_t bytes = 0;
  std::vector<const Block*> blocks;  // largest first

  // Both are null if no block was chosen.
  [[nodiscard]] const Place* place() const { return blocks.empty() ? nullptr : blocks[0]->place; }
  [[nodiscard]] const pb::Shape* shape() const {
    return blocks.empty() ? nullptr : blocks[0]->shape;
  }
};
LargestLine largest_line(const Blocks& blocks, const std::function<bool(const Block&)>& is_chosen);
inline LargestLine largest_line(const Blocks& blocks) {
  return largest_line(blocks, [](const Block& /*block*/) { return true; });
}

// What was taken straight from the driver, by the library that asked. Largest first.
struct DirectUse {
  std::string_view library;  // empty for the program itself
  uint64_t bytes = 0;
  uint64_t count = 0;
};
std::vector<DirectUse> direct_uses_of(const std::vector<Site>& sites);

}  // namespace vramtap::tools
