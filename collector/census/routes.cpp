#include "collector/census/routes.h"

#include <utility>

#include "collector/census/names.h"

namespace vramtap::collector {
namespace {

using Root = pb::Retainer;

// A plain attribute or item costs this much. The other costs only have to keep their order.
constexpr uint64_t kStep = 1000;

uint64_t cost_of_variable(const HeapNode& owner, std::string_view name, const HeapNode& value) {
  // A loop over a model's layers leaves one of them in a variable.
  const uint64_t shortcut = value.is_in_module ? 3 * kStep : 0;
  if (owner.kind == NodeKind::kObject) {  // a function
    return shortcut + 5 * kStep / 2;
  }
  if (owner.kind != NodeKind::kGlobals) {
    return shortcut + (owner.kind == NodeKind::kFrame && !owner.is_users ? 3 * kStep : 0);
  }
  return shortcut + (is_last_exception(owner.name, name) ? 3 * kStep
                     : !owner.is_users                   ? 10 * kStep
                     : is_notebook_alias(name)           ? 8 * kStep
                                                         : 0);
}

uint64_t cost_of_kind(const HeapGraph& graph, const HeapEdge& edge) {
  const HeapNode& from = graph[edge.from];
  // A failed call's arguments are its caller's too. An exception is blamed only for the rest.
  if (is_error(graph[edge.to].kind) && !is_error(from.kind)) {
    return 1000 * kStep;
  }
  if (from.kind == NodeKind::kTraceback || from.kind == NodeKind::kCell) {
    return 1;
  }
  switch (edge.kind) {
    case EdgeKind::kVariable:
      return cost_of_variable(from, edge.name, graph[edge.to]);
    case EdgeKind::kAttribute:
      return edge.in_module != HeapEdge::InModule::kNo ? 1
             : edge.name.starts_with("__")             ? 2 * kStep
                                                       : kStep;
    case EdgeKind::kValue:
    case EdgeKind::kValueOf:
      return kStep;
    case EdgeKind::kUnnamed:
      return from.kind == NodeKind::kGlobals                                           ? 20 * kStep
             : from.kind == NodeKind::kCollection || from.kind == NodeKind::kException ? kStep
                                                                                       : 3 * kStep;
    case EdgeKind::kContents:
    case EdgeKind::kWrapper:
    case EdgeKind::kGrad:
      return 1;
    case EdgeKind::kNextNode:
      return 0;
    case EdgeKind::kGradFn:
    case EdgeKind::kSaved:
    case EdgeKind::kHook:
      return 3 * kStep;
    case EdgeKind::kAttributes:
    case EdgeKind::kKey:
    case EdgeKind::kMember:
      return 5 * kStep;
    case EdgeKind::kLeaf:
      return 15 * kStep;
  }
  return kStep;
}

// Of equal routes, the one through the larger collection: `history`, not `history[-6:]`.
uint64_t cost_of(const HeapGraph& graph, const HeapEdge& edge) {
  const NodeKind from = graph[edge.from].kind;
  const uint64_t cost = cost_of_kind(graph, edge) * kFractions;
  return from == NodeKind::kCollection || from == NodeKind::kDict
             ? cost - std::min({cost, kFractions - 1, graph.edges_from(edge.from).size()})
             : cost;
}

}  // namespace

Routes::Routes(const HeapGraph& graph) : graph_(graph), routes_(graph.size()) {
  start_at_roots(true);
  spread({});
  if (graph.saw_every_object()) {
    reach_unrooted();
  }
}

Routes::Routes(const HeapGraph& graph, const std::vector<bool>& is_cut)
    : graph_(graph), routes_(graph.size()) {
  start_at_roots(false);
  spread(is_cut);
}

void Routes::start_at_roots(bool takes_library_frames) {
  // A thread's frames come innermost first. An inner function's name for an object is a passing
  // one, so `main() → server.cache` is preferred to `reply() → cache`.
  uint64_t outer_frames = 0;
  for (uint32_t node = graph_.size(); node-- > 0;) {
    const HeapNode& root = graph_[node];
    if (root.kind == NodeKind::kGlobals) {
      start_at(node, 0, root.is_users ? Root::USERS_VARIABLE : Root::LIBRARY_VARIABLE);
    } else if (root.kind == NodeKind::kRunningFrame && root.is_users) {
      start_at(node, 3 * kStep / 2 + std::min<uint64_t>(outer_frames++, 2) * (kStep + 1),
               Root::USERS_FRAME);
    } else if (root.kind == NodeKind::kRunningFrame && takes_library_frames) {
      start_at(node, 7 * kStep, Root::LIBRARY_FRAME);
    } else if (root.kind == NodeKind::kHandledExceptions) {
      start_at(node, kStep, Root::HANDLED_EXCEPTION);
    } else if (root.kind == NodeKind::kAutocastCache) {
      start_at(node, 30 * kStep, Root::AUTOCAST_CACHE);  // in training, the graph needs them too
    }
  }
}

void Routes::start_at(uint32_t node, uint64_t cost, pb::Retainer::Root root) {
  routes_[node] = {cost * kFractions, kNowhere, root};
  candidates_.emplace(routes_[node].cost, ~node);
}

void Routes::spread(const std::vector<bool>& is_cut) {
  while (!candidates_.empty()) {
    const auto [cost, complement] = candidates_.top();
    candidates_.pop();
    if (std::exchange(routes_[~complement].is_final, true)) {
      continue;
    }
    for (const HeapEdge& edge : graph_.edges_from(~complement)) {
      const uint32_t index = graph_.index_of(edge);
      const uint64_t sum = cost + cost_of(graph_, edge);
      Route& route = routes_[edge.to];
      if (!route.is_final && sum < route.cost && graph_[edge.to].kind > ring::kLastRootKind &&
          (is_cut.empty() || (!is_cut[index] && edge.kind != EdgeKind::kAttributes))) {
        route = {sum, index};
        candidates_.emplace(sum, ~edge.to);
      }
    }
  }
}

std::vector<uint32_t> Routes::unreached_in_finishing_order() const {
  std::vector<uint32_t> finished;
  std::vector<bool> was_met(graph_.size());
  std::vector<std::pair<uint32_t, std::span<const HeapEdge>>> open;
  const auto meet = [&](uint32_t node) {
    if (!reaches(node) && !was_met[node]) {
      was_met[node] = true;
      open.emplace_back(node, graph_.edges_from(node));
    }
  };
  for (uint32_t start = 0; start < graph_.size(); ++start) {
    for (meet(start); !open.empty();) {
      auto& [node, rest] = open.back();
      if (rest.empty()) {
        finished.push_back(node);
        open.pop_back();
      } else {
        meet(std::exchange(rest, rest.subspan(1)).front().to);
      }
    }
  }
  return finished;
}

// `members` all lead to each other, and nothing else that was seen leads to them.
void Routes::start_in_cycle(const std::vector<uint32_t>& members) {
  const auto find = [&](auto test) {
    const auto found = std::ranges::find_if(members, test);
    return found != members.end() ? *found : kNowhere;
  };
  const auto of_kind = [&](NodeKind kind) {
    return find([&](uint32_t node) { return graph_[node].kind == kind; });
  };
  const uint32_t held = find([&](uint32_t node) { return graph_[node].is_held_outside; });
  const uint32_t with_grad = find([&](uint32_t node) {
    return std::ranges::count(graph_.edges_from(node), EdgeKind::kGrad, &HeapEdge::kind) != 0;
  });
  const uint32_t instance = std::min(of_kind(NodeKind::kObject), of_kind(NodeKind::kNnModule));
  const uint32_t named = instance != kNowhere ? instance : members.front();
  // A tensor and its Python object always lead to each other.
  const bool is_cycle =
      (members.size() > 1 ||
       std::ranges::count(graph_.edges_from(named), named, &HeapEdge::to) != 0) &&
      find([&](uint32_t node) { return !is_tensor(graph_[node].kind); }) != kNowhere;
  if (held != kNowhere || !is_cycle) {
    start_at(held != kNowhere ? held : members.front(), kUnrootedCost, Root::NATIVE_CODE);
  } else if (of_kind(NodeKind::kGraphNode) == kNowhere) {
    start_at(named, kUnrootedCost, Root::GARBAGE);
  } else if (with_grad != kNowhere) {
    start_at(with_grad, kUnrootedCost, Root::GRAD_CYCLE);
  } else {
    start_at(named, kUnrootedCost, Root::GRAPH_CYCLE);
  }
}

// Kosaraju's algorithm: the last to finish is in a group that no other unreached node leads to.
void Routes::reach_unrooted() {
  const std::vector<uint32_t> finished = unreached_in_finishing_order();
  std::vector<std::pair<uint32_t, uint32_t>> backwards;
  for (const uint32_t node : finished) {
    for (const HeapEdge& edge : graph_.edges_from(node)) {
      backwards.emplace_back(edge.to, node);
    }
  }
  std::ranges::sort(backwards);
  std::vector<bool> is_member(graph_.size());
  for (auto last = finished.rbegin(); last != finished.rend(); ++last) {
    if (reaches(*last)) {
      continue;
    }
    std::vector<uint32_t> members = {*last};
    is_member[*last] = true;
    for (size_t index = 0; index < members.size(); ++index) {
      for (const auto& [to, from] : std::ranges::equal_range(
               backwards, members[index], {}, &std::pair<uint32_t, uint32_t>::first)) {
        if (!is_member[from] && !reaches(from)) {
          is_member[from] = true;
          members.push_back(from);
        }
      }
    }
    start_in_cycle(members);
    spread({});
  }
}

}  // namespace vramtap::collector
