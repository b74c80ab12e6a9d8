#include "collector/census/module_tree.h"

#include "collector/census/names.h"
#include "proto/trace/limits.h"

namespace vramtap::collector {
namespace {

// The last variable or attribute on the way. Empty if that says nothing to the user.
std::string variable_name(const RoutePath& path, const PathTree& tree) {
  if (path.root >= pb::Retainer::LIBRARY_FRAME || path.through_exception || path.is_cut_off ||
      path.last_name.empty() || is_one_of(path.last_name, {"self", "__self__"})) {
    return "";
  }
  const std::string text = tree.text(path.whole);
  const size_t start = text.rfind(path.last_name);
  return start != std::string::npos ? text.substr(start) : "";
}

}  // namespace

ModuleTree::ModuleTree(const HeapGraph& graph, const Routes& routes, Paths& paths,
                       const PathTree& tree) {
  for (uint32_t node = 0; node < graph.size(); ++node) {
    if (graph[node].kind == NodeKind::kNnModule) {
      modules_[node];
    }
  }
  std::unordered_map<uint32_t, uint32_t> children;  // how many each module has had so far
  for (const HeapEdge& edge : graph.edges()) {
    const auto child =
        edge.in_module == HeapEdge::InModule::kSubmodule ? modules_.find(edge.to) : modules_.end();
    const uint32_t position = child != modules_.end() ? children[edge.from]++ : 0;
    if (child != modules_.end() &&
        (child->second.parent == kNowhere || routes.last_edge(edge.to) == &edge)) {
      child->second = {edge.from,
                       edge.name.empty() ? std::to_string(position) : std::string(edge.name)};
    }
  }
  std::map<uint32_t, Module> roots;
  std::map<std::string, int> uses;
  for (const auto& [node, module] : modules_) {
    if (const uint32_t root = lineage(node).back(); !roots.contains(root)) {
      const std::string name = routes.reaches(root) ? variable_name(paths.to(root), tree) : "";
      roots[root] = {.path = name.empty() ? std::string(graph[root].name) : name,
                     .has_variable = !name.empty()};
      ++uses[name];
    }
  }
  for (auto& [node, root] : roots) {
    if (root.has_variable && uses[root.path] > 1 && !root.path.ends_with(']')) {
      const std::string text = tree.text(paths.to(node).whole);  // "teacher.model"
      root.path = text.substr(text.rfind(' ') + 1);
    }
  }
  for (auto& [node, module] : modules_) {
    const std::vector<uint32_t> outwards = lineage(node);
    module.path = roots[outwards.back()].path;
    module.has_variable = roots[outwards.back()].has_variable;
    for (auto inner = outwards.rbegin() + 1; inner != outwards.rend(); ++inner) {
      if (const std::string_view name = modules_[*inner].name; !is_wrapped_module(name)) {
        module.path.append(".").append(name);
      }
    }
    module.path.resize(std::min(module.path.size(), trace::kMaxTextBytes));
  }
}

std::vector<uint32_t> ModuleTree::lineage(uint32_t node) const {
  constexpr size_t kDeepest = 64;
  std::vector<uint32_t> all;
  // A module may have its own parent as a submodule.
  while (node != kNowhere && all.size() < kDeepest && std::ranges::count(all, node) == 0) {
    node = modules_.at(all.emplace_back(node)).parent;
  }
  return all;
}

uint32_t ModuleTree::common_parent(uint32_t one, uint32_t other) const {
  const std::vector<uint32_t> ones = lineage(one);
  const auto common = std::ranges::find_first_of(ones, lineage(other));
  return common != ones.end() ? *common : kNowhere;
}

}  // namespace vramtap::collector
