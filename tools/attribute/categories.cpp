#include "tools/attribute/categories.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "proto/trace/phase.h"
#include "tools/attribute/frameworks/calls.h"

namespace vramtap::tools {
namespace {

// What the rules below look at.
struct Clues {
  const Lifetime& block;
  const Place& made;
  const Place* freed;  // null if it was alive at the end
  uint32_t end_phase;  // in which it was freed, or the trace ended
  uint32_t last_phase;

  // How many times a backward pass began or ended during its life.
  [[nodiscard]] uint32_t phases() const { return end_phase - block.birth.phase; }
  [[nodiscard]] bool freed_in(Role role) const {
    return freed != nullptr && freed->activity.role == role;
  }
  [[nodiscard]] bool freed_in_backward() const {
    return freed != nullptr && freed->activity.in_backward;
  }
  [[nodiscard]] bool freed_by_its_own_operator() const {
    return freed != nullptr && phases() == 0 && !made.origin.op.empty() &&
           freed->origin.op == made.origin.op &&
           freed->stack.python_chain == made.stack.python_chain;
  }
};

// A gradient is what backward leaves behind.
Category category_in_backward(const Clues& clues) {
  const Role role = clues.made.activity.role;
  if (role == Role::kForward && clues.made.stack.records_graph) {
    return Category::kActivations;  // made again for a checkpoint
  }
  if (clues.phases() != 0 && !clues.freed_in_backward()) {
    return Category::kGradients;
  }
  if (role == Role::kGradientReduce) {
    return Category::kCommunication;
  }
  // If the trace ends inside this pass, either may be true.
  return clues.freed != nullptr ? Category::kTemporaries : Category::kOther;
}

Category category_in_forward(const Clues& clues) {
  if (clues.freed_in_backward()) {
    return Category::kActivations;
  }
  if (clues.freed_by_its_own_operator() ||
      (clues.phases() == 0 && clues.freed_in(Role::kForward))) {
    return Category::kTemporaries;
  }
  if (clues.made.activity.role == Role::kForward || clues.made.stack.records_graph) {
    // What a forward pass makes once and keeps, with no graph, is a cache of some kind.
    return clues.made.stack.records_graph || clues.phases() <= 4 ? Category::kActivations
                                                                 : Category::kOther;
  }
  // A batch lives through one backward pass or two. Then the program's own code drops it, and not
  // the interpreter's shutdown.
  const bool is_batch = clues.freed != nullptr && clues.freed->stack.python_chain != 0 &&
                        clues.phases() >= 2 && clues.phases() <= 4 &&
                        (clues.block.birth.phase != 0 || clues.end_phase < clues.last_phase);
  return is_batch ? Category::kActivations : Category::kOther;
}

Category category_of(const Clues& clues) {
  switch (clues.made.activity.role) {
    case Role::kWorkspace:
      return Category::kWorkspace;
    case Role::kCommunication:
      return Category::kCommunication;
    case Role::kModelSetUp:
      return clues.freed_by_its_own_operator() ? Category::kTemporaries : Category::kParameters;
    case Role::kOptimizerState:
      return Category::kOptimizer;
    case Role::kOptimizer: {
      // An exception keeps the intermediates of a step alive after it.
      const bool is_intermediate = is_foreach(clues.made);
      return is_intermediate || (clues.phases() == 0 && clues.freed_in(Role::kOptimizer))
                 ? Category::kTemporaries
                 : Category::kOptimizer;
    }
    case Role::kGradientReduce:  // the last reduction runs after backward has ended
      return trace::is_backward(clues.block.birth.phase) ? category_in_backward(clues)
                                                         : Category::kCommunication;
    case Role::kScratch:
      return Category::kTemporaries;
    case Role::kFileLoad:
      return Category::kOther;
    default:
      return clues.made.activity.in_backward ? category_in_backward(clues)
                                             : category_in_forward(clues);
  }
}

// Weights that were made outside any module are known by their gradients. They are tensors from
// before the first backward pass, with the shape of a gradient that has no known parameter.
void find_unmarked_parameters(Blocks& blocks) {
  std::map<std::string, int64_t> unclaimed;
  std::vector<Block*> candidates;
  for (Block& block : blocks) {
    if (block.shape == nullptr) {
      continue;
    }
    if (block.category == Category::kGradients || block.category == Category::kParameters) {
      unclaimed[shape_key(block.shape)] += block.category == Category::kGradients ? 1 : -1;
    } else if (block.category == Category::kOther && block.birth.phase == 0) {
      candidates.push_back(&block);
    }
  }
  std::ranges::stable_sort(candidates, {}, [](const Block* block) { return block->birth.time; });
  for (Block* block : candidates) {
    if (unclaimed[shape_key(block->shape)]-- > 0) {
      block->category = Category::kParameters;
    }
  }
}

}  // namespace

Block attribute(const Lifetime& life, uint32_t last_phase, Places& places) {
  const Place& made = places.at(life.birth.stack);
  const Clues clues{life, made, life.death ? &places.at(life.death->stack) : nullptr,
                    life.death ? life.death->phase : last_phase, last_phase};
  return {life, &made, places.catalog().shape(life.shape_id), category_of(clues)};
}

Blocks blocks_of(const pb::Snapshot& snapshot, uint32_t last_phase, Places& places) {
  Blocks blocks;
  blocks.reserve(snapshot.blocks_size());
  for (const pb::Block& block : snapshot.blocks()) {
    blocks.push_back(attribute(lifetime_of(block), last_phase, places));
  }
  find_unmarked_parameters(blocks);
  return blocks;
}

Categories add_up(const Blocks& blocks) {
  Categories categories;
  for (const Block& block : blocks) {
    categories.bytes[static_cast<size_t>(block.category)] += block.size - block.rounding();
    categories.bytes[static_cast<size_t>(Category::kOther)] += block.rounding();
  }
  return categories;
}

uint64_t Categories::total() const {
  return std::accumulate(bytes.begin(), bytes.end(), uint64_t{0});
}

std::vector<CategoryRow> Categories::largest_first() const {
  const auto bytes_of = [&](const CategoryRow& row) { return (*this)[row.category]; };
  std::vector<CategoryRow> present;
  std::ranges::copy_if(kCategories, std::back_inserter(present), bytes_of);
  std::ranges::stable_sort(present, std::greater(), bytes_of);
  return present;
}

std::string shape_key(const pb::Shape* shape) {
  return shape != nullptr ? fmt::format("{},{}", shape->dtype(), fmt::join(shape->sizes(), ","))
                          : "";
}

}  // namespace vramtap::tools
