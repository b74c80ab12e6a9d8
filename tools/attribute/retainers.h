// Blocks, grouped by the path of references that keeps them.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "tools/attribute/categories.h"

namespace vramtap::tools {

// "metrics.history[*]['loss'] → autograd graph".
std::string path_of(const pb::Retainer& retainer);
// The start of that path which a person would change: "metrics.history[*]".
std::string variable_of(const pb::Retainer& retainer);

// For a weight: the start of its path, up to the name of the model's variable.
std::string model_of(const pb::Retainer& retainer);

// Two censuses may reach one variable from different frames, so only its own name is compared.
bool is_same_variable(const pb::Retainer& one, const pb::Retainer& other);

// Some blocks that are kept in the same way.
struct KeptGroup {
  std::string path;                    // as far as they all share it
  const pb::Retainer* main = nullptr;  // of most of the bytes
  uint64_t bytes = 0;
  uint64_t count = 0;
  uint64_t inferred = 0;  // the bytes that no census saw
  uint64_t in_graphs = 0;
  uint64_t dead = 0;
  uint64_t idle = 0;
  Category category = Category::kOther;  // of most of the bytes
  // These hold for at least half of the bytes.
  std::vector<std::string> also;
  bool also_have_all = true;
  uint64_t view_ratio = 0;  // the least by which a block is larger than the views that keep it
  bool views_are_alike = false;
};

enum class GroupBy : uint8_t { kPath, kVariable, kModel };

// Largest first. A block with no retainer is left out.
std::vector<KeptGroup> kept_groups(std::span<const Block> blocks, GroupBy by);

// One group for the variable, or the model, that keeps most of these bytes. Nothing if none does.
std::optional<KeptGroup> kept_together(std::span<const Block> blocks);

// The retainer of most of these bytes; null if most have none.
const pb::Retainer* main_retainer(std::span<const Block* const> blocks);

}  // namespace vramtap::tools
