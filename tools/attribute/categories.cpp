#include "tools/attribute/categories.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "proto/trace/phase.h"
#include "tools/attribute/frameworks/calls.h"

namespace vramtap::tools {
namespace {

// What the rules below look at. They judge a block by its stack and its life, and hold where no
// census has shown what it is.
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
  if (clues.made.activity.is_kv_cache && !clues.freed_by_its_own_operator()) {
    return Category::kKvCache;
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
  if (clues.freed != nullptr && clues.block.pool == static_cast<uint32_t>(PoolId::kXla) &&
      is_in_jitted_call(clues.made) && is_in_jitted_call(*clues.freed) && clues.block.lived == 0) {
    return Category::kTemporaries;
  }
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

// Nothing that the job is doing needs such blocks.
bool is_left_over(const pb::Retainer& retainer, const Clues& clues) {
  if (clues.freed_in_backward() || retainer.root() == pb::Retainer::NATIVE_CODE) {
    return false;
  }
  return retainer.through_exception() || retainer.root() >= pb::Retainer::NOTEBOOK_OUTPUT;
}

// What a block is, as a census saw it.
std::optional<Category> category_by_retainer(const pb::Retainer& retainer, const Clues& clues) {
  switch (retainer.role()) {
    case pb::Retainer::PARAMETER:
      return Category::kParameters;
    case pb::Retainer::GRADIENT:
      return Category::kGradients;
    case pb::Retainer::OPTIMIZER_STATE:
      return Category::kOptimizer;
    case pb::Retainer::KV_CACHE:  // in training, backward needs the keys and values anyway
      return clues.freed_in_backward() ? Category::kActivations : Category::kKvCache;
    default:
      return is_left_over(retainer, clues) ? std::optional(Category::kRetained) : std::nullopt;
  }
}

// Another block of the same stack stands for this one only if it could have had the same fate.
bool may_infer(const pb::Retainer& other, const Block& block) {
  if (shares_stack_between_buffers(*block.place)) {
    return false;
  }
  switch (other.role()) {
    case pb::Retainer::PARAMETER:
      return block.category == Category::kParameters || block.category == Category::kOther;
    case pb::Retainer::GRADIENT:
      return block.category == Category::kGradients;
    case pb::Retainer::OPTIMIZER_STATE:
      return block.category == Category::kOptimizer || block.category == Category::kOther;
    case pb::Retainer::KV_CACHE:
      return true;
    default:
      return block.category != Category::kTemporaries ||
             other.root() == pb::Retainer::AUTOCAST_CACHE;
  }
}

}  // namespace

const pb::StackRetainer* stack_retainer_of(const pb::DeviceSummary& device, uint32_t stack) {
  const auto& all = device.stack_retainers();
  const auto found = std::ranges::lower_bound(all, stack, {}, &pb::StackRetainer::stack);
  return found != all.end() && found->stack() == stack ? &*found : nullptr;
}

Block attribute(const Lifetime& life, const pb::DeviceSummary& device, uint32_t last_phase,
                Places& places) {
  const Catalog& catalog = places.catalog();
  const Place& made = places.at(life.birth.stack);
  const Clues clues{life, made, life.death ? &places.at(life.death->stack) : nullptr,
                    life.death ? life.death->phase : last_phase, last_phase};
  Block block{life, &made, catalog.shape(life.shape_id), category_of(clues),
              catalog.retainer(life.retainer_id)};
  block.used_at = life.uses.count != 0 ? &places.at(life.uses.stack) : nullptr;
  // A workspace serves all modules, whichever was the first to need it.
  block.module = block.category != Category::kWorkspace ? catalog.module_path(life.module_id) : "";
  if (block.retainer != nullptr) {
    block.category = category_by_retainer(*block.retainer, clues).value_or(block.category);
    return block;
  }
  const pb::StackRetainer* usual =
      life.birth.stack != 0 ? stack_retainer_of(device, life.birth.stack) : nullptr;
  const pb::Retainer* other = usual != nullptr ? catalog.retainer(usual->retainer()) : nullptr;
  // An exception keeps what one call made, which says nothing about the other calls.
  if (other != nullptr && !other->through_exception() && may_infer(*other, block)) {
    block.retainer = other;
    block.retainer_is_inferred = true;
    if (other->role() != pb::Retainer::NONE || other->root() == pb::Retainer::AUTOCAST_CACHE) {
      block.category = category_by_retainer(*other, clues).value_or(block.category);
    }
  }
  return block;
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

void Categories::add(const Block& block) {
  bytes[static_cast<size_t>(block.category)] += block.size - block.rounding();
  bytes[static_cast<size_t>(Category::kOther)] += block.rounding();
}

Categories& Categories::operator+=(const Categories& other) {
  std::ranges::transform(bytes, other.bytes, bytes.begin(), std::plus());
  return *this;
}

Categories add_up(const Blocks& blocks) {
  Categories categories;
  for (const Block& block : blocks) {
    categories.add(block);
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
