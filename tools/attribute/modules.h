// Blocks, grouped by their torch.nn.Module. Numbered modules that are alike are folded into one,
// as "model.layers.*", and one that has much more than its siblings keeps its number.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "tools/attribute/categories.h"

namespace vramtap::tools {

struct ModuleGroup {
  std::string name;  // the last part of its path
  std::string path;
  size_t depth = 0;
  uint64_t copies = 1;  // how many siblings were folded into it
  Categories own;
  Categories whole;  // with its submodules
};

// Each comes before its submodules, and larger siblings first. Blocks of no module are left out.
std::vector<ModuleGroup> module_groups(std::span<const Block> blocks);

// What their paths have in common, with numbers that differ folded. Empty if that is nothing.
std::string common_module(std::span<const Block* const> blocks);

std::vector<std::string_view> parts_of_module(std::string_view path);
// True for a part that is a number, as the 5 in "model.layers.5".
bool is_index(std::string_view part);
// With every number folded.
std::string folded_module(std::string_view path);

}  // namespace vramtap::tools
