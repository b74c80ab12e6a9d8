#include "collector/census/roles.h"

#include <utility>

#include "collector/census/names.h"

namespace vramtap::collector {
namespace {

class RoleFinder {
 public:
  RoleFinder(const HeapGraph& graph, const ModuleTree& modules)
      : graph_(graph), modules_(modules), roles_(graph.size()), was_listed_(graph.size()) {}

  // The first role that a node gets is the one that it keeps.
  std::vector<ObjectRole> find() && {
    for (const HeapEdge& edge : graph_.edges()) {
      if (edge.in_module == HeapEdge::InModule::kWeight) {
        assign(edge.to, {pb::Retainer::PARAMETER, edge.from});
      }
    }
    std::vector<uint32_t> states;
    for (uint32_t node = 0; node < graph_.size(); ++node) {
      if (graph_[node].kind == NodeKind::kParameter) {
        assign(node, {pb::Retainer::PARAMETER});
      } else if (const uint32_t groups = graph_[node].kind == NodeKind::kObject
                                             ? graph_.attribute(node, "param_groups")
                                             : kNowhere;
                 groups != kNowhere) {
        assign_trained(groups, node);
        states.push_back(graph_.attribute(node, "state"));
      }
    }
    for (const auto& [gradient, module] : std::exchange(gradients_, {})) {
      assign(gradient, {pb::Retainer::GRADIENT, module});
    }
    for (const uint32_t state : states) {
      for (const HeapEdge& entry : edges_once(state)) {
        if (entry.kind != EdgeKind::kKey) {
          assign(entry.to, {pb::Retainer::OPTIMIZER_STATE,
                            entry.key != kNowhere ? roles_[entry.key].module : kNowhere});
        }
      }
    }
    for (const HeapEdge& edge : graph_.edges()) {
      roles_[edge.from].gets_gradient |= edge.kind == EdgeKind::kGrad;
      roles_[edge.to].gets_gradient |= edge.kind == EdgeKind::kLeaf;
    }
    return std::move(roles_);
  }

 private:
  // Many wrappers may share one optimizer's groups and state.
  std::span<const HeapEdge> edges_once(uint32_t node) {
    if (node == kNowhere || was_listed_[node]) {
      return {};
    }
    was_listed_[node] = true;
    return graph_.edges_from(node);
  }

  // An optimizer may train plain tensors.
  void assign_trained(uint32_t groups, uint32_t optimizer) {
    for (const HeapEdge& group : edges_once(groups)) {
      for (const HeapEdge& entry : edges_once(group.to)) {
        for (const HeapEdge& weight : edges_once(entry.name == "params" ? entry.to : kNowhere)) {
          assign(weight.to, {pb::Retainer::PARAMETER});
          roles_[weight.to].optimizer = optimizer;
        }
      }
    }
  }

  [[nodiscard]] bool leads_to_part(const HeapEdge& edge, pb::Retainer::Role role) const {
    const NodeKind to = graph_[edge.to].kind;
    if (edge.kind == EdgeKind::kContents || edge.kind == EdgeKind::kWrapper ||
        is_part_of_weight(edge.name)) {
      return true;
    }
    if (role == pb::Retainer::OPTIMIZER_STATE && !is_tensor(graph_[edge.from].kind)) {
      return is_tensor(to) || to == NodeKind::kDict || to == NodeKind::kCollection;
    }
    return edge.kind == EdgeKind::kAttribute && is_tensor(to);  // as in a DTensor
  }

  void assign(uint32_t node, ObjectRole role, int depth = 0) {
    constexpr int kDeepest = 12;
    ObjectRole& own = roles_[node];
    if (own.role == role.role && graph_[node].kind == NodeKind::kBuffer &&
        role.module != kNowhere) {
      // One flat buffer may have the weights of many modules.
      own.module = modules_.common_parent(own.module, role.module);
    }
    if (own.role != pb::Retainer::NONE || depth == kDeepest) {
      return;
    }
    own = role;
    for (const HeapEdge& edge : graph_.edges_from(node)) {
      if (edge.kind == EdgeKind::kGrad || is_gradient_of_weight(edge.name)) {
        gradients_.emplace_back(edge.to, role.module);
      } else if (leads_to_part(edge, role.role)) {
        assign(edge.to, role, depth + 1);
      }
    }
  }

  const HeapGraph& graph_;
  const ModuleTree& modules_;
  std::vector<ObjectRole> roles_;
  std::vector<bool> was_listed_;
  std::vector<std::pair<uint32_t, uint32_t>> gradients_;  // with their modules
};

}  // namespace

std::vector<ObjectRole> find_roles(const HeapGraph& graph, const ModuleTree& modules) {
  return RoleFinder(graph, modules).find();
}

}  // namespace vramtap::collector
