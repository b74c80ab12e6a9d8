#include "tools/attribute/modules.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

namespace vramtap::tools {
namespace {

constexpr std::string_view kAny = "*";

struct ModuleNode {
  Categories own;
  Categories whole;
  uint64_t copies = 1;
  std::map<std::string_view, ModuleNode> children;

  void merge(const ModuleNode& other) {
    own += other.own;
    whole += other.whole;
    for (const auto& [name, child] : other.children) {
      children[name].merge(child);
    }
  }
};

// The few that lie above a clear gap in size. In mid-step, siblings differ only by degrees.
template <class BytesOf>
void find_odd(const ModuleNode& parent, std::vector<std::string_view> names, BytesOf bytes_of,
              std::set<std::string_view>& odd) {
  constexpr uint64_t kGapOneIn = 10;
  constexpr size_t kOddOneIn = 4;
  const auto size_of = [&](std::string_view name) { return bytes_of(parent.children.at(name)); };
  std::ranges::stable_sort(names, std::greater(), size_of);
  for (size_t count = std::max<size_t>(names.size() / kOddOneIn, 1); count > 0; --count) {
    const uint64_t next = size_of(names[count]);
    if (size_of(names[count - 1]) - next > next / kGapOneIn) {
      odd.insert(names.begin(), names.begin() + static_cast<ptrdiff_t>(count));
      return;
    }
  }
}

void fold_children(ModuleNode& parent) {
  std::vector<std::string_view> numbered;
  for (const auto& [name, child] : parent.children) {
    if (is_index(name)) {
      numbered.push_back(name);
    }
  }
  if (numbered.size() < 2) {
    return;
  }
  std::set<std::string_view> odd;
  find_odd(parent, numbered, [](const ModuleNode& one) { return one.whole.total(); }, odd);
  find_odd(
      parent, numbered, [](const ModuleNode& one) { return one.whole[Category::kParameters]; },
      odd);
  std::erase_if(numbered, [&](std::string_view name) { return odd.contains(name); });
  for (const std::string_view name : numbered.size() > 1 ? numbered : decltype(numbered)()) {
    parent.children[kAny].merge(parent.children.extract(name).mapped());
    parent.children[kAny].copies = numbered.size();
  }
}

void list_children(ModuleNode& parent, const std::string& path, size_t depth,
                   std::vector<ModuleGroup>& groups) {
  fold_children(parent);
  std::multimap<uint64_t, std::string_view, std::greater<>> largest_first;
  for (const auto& [name, child] : parent.children) {
    largest_first.emplace(child.whole.total(), name);
  }
  for (const auto& [bytes, name] : largest_first) {
    ModuleNode& child = parent.children[name];
    const std::string own = depth == 0 ? std::string(name) : fmt::format("{}.{}", path, name);
    groups.push_back({std::string(name), own, depth, child.copies, child.own, child.whole});
    list_children(child, own, depth + 1, groups);
  }
}

}  // namespace

bool is_index(std::string_view part) {
  return !part.empty() && part.find_first_not_of("0123456789") == std::string_view::npos;
}

// The last part has the rest of a path that is deeper than any model.
std::vector<std::string_view> parts_of_module(std::string_view path) {
  constexpr size_t kMostParts = 32;
  std::vector<std::string_view> parts;
  while (!path.empty()) {
    const size_t dot = parts.size() + 1 < kMostParts ? path.find('.') : std::string_view::npos;
    parts.push_back(path.substr(0, dot));
    path.remove_prefix(std::min(parts.back().size() + 1, path.size()));
  }
  return parts;
}

std::string folded_module(std::string_view path) {
  std::vector<std::string_view> parts = parts_of_module(path);
  std::ranges::replace_if(parts, is_index, kAny);
  return fmt::format("{}", fmt::join(parts, "."));
}

std::vector<ModuleGroup> module_groups(std::span<const Block> blocks) {
  std::map<std::string_view, Categories> by_path;
  for (const Block& block : blocks) {
    if (!block.module.empty()) {
      by_path[block.module].add(block);
    }
  }
  ModuleNode all;
  for (const auto& [path, categories] : by_path) {
    ModuleNode* node = &all;
    for (const std::string_view part : parts_of_module(path)) {
      node = &node->children[part];
      node->whole += categories;
    }
    node->own += categories;
  }
  std::vector<ModuleGroup> groups;
  list_children(all, "", 0, groups);
  return groups;
}

std::string common_module(std::span<const Block* const> blocks) {
  std::set<std::string_view> paths;
  for (const Block* block : blocks) {
    paths.insert(block->module);
  }
  std::vector<std::string_view> common = parts_of_module(paths.empty() ? "" : *paths.begin());
  for (const std::string_view path : paths) {
    const std::vector<std::string_view> parts = parts_of_module(path);
    size_t count = 0;
    for (; count < std::min(common.size(), parts.size()); ++count) {
      if (common[count] == parts[count]) {
        continue;
      }
      if (!is_index(parts[count]) || (common[count] != kAny && !is_index(common[count]))) {
        break;
      }
      common[count] = kAny;
    }
    common.resize(count);
  }
  return fmt::format("{}", fmt::join(common, "."));
}

}  // namespace vramtap::tools
