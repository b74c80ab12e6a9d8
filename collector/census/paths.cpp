#include "collector/census/paths.h"

#include <spdlog/fmt/fmt.h>

#include "collector/census/names.h"

namespace vramtap::collector {
namespace {

using Retainer = pb::Retainer;

constexpr int kMostSteps = 20;
constexpr std::string_view kAnyItem = "[*]";

// A record has a few keys that a programmer chose. Any other key may be the job's data.
bool is_field_name(std::string_view key, size_t entries) {
  constexpr size_t kMostFields = 12;
  constexpr size_t kLongestField = 24;
  return !key.empty() && key.size() <= kLongestField && entries <= kMostFields &&
         std::ranges::all_of(
             key, [](char letter) { return letter == '_' || (letter >= 'a' && letter <= 'z'); });
}

std::string_view after_last(std::string_view text, std::string_view mark) {
  const size_t at = text.rfind(mark);
  return at == std::string_view::npos ? text : text.substr(at + mark.size());
}

std::string call_text(const HeapNode& frame) {
  return fmt::format("{}()", after_last(frame.name, "<locals>."));
}

std::string root_text(const HeapNode& node, Retainer::Root root) {
  const std::string_view type = is_tensor(node.kind) || node.name.empty() ? "tensor"
                                : node.kind == NodeKind::kFrame ? "frame"
                                                                : after_last(node.name, ".");
  switch (root) {
    case Retainer::USERS_FRAME:
    case Retainer::LIBRARY_FRAME:
      return call_text(node);
    case Retainer::HANDLED_EXCEPTION:
      return "the exception being handled";
    case Retainer::AUTOCAST_CACHE:
      return "autocast's cache of weights";
    case Retainer::GRAD_CYCLE:
      return "a cycle through .grad";
    case Retainer::GRAPH_CYCLE:
      return "a cycle through an autograd graph";
    case Retainer::GARBAGE:
      return fmt::format("a reference cycle → {}", type);
    case Retainer::NATIVE_CODE:
      return fmt::format("native code or an unfinished expression → {}", type);
    default:
      return "";
  }
}

// A layer's own `k` and `v` are its weights.
bool leads_to_kv_cache(const HeapNode& from, const HeapEdge& edge, const HeapNode& to) {
  const bool is_cache = is_type_of_cache(from.name) ||
                        (is_type_of_layer(from.name) && from.kind == NodeKind::kObject);
  return names_kv_cache(edge.name) ||
         (is_cache && names_keys_or_values(edge.name) && to.kind != NodeKind::kNnModule &&
          to.kind != NodeKind::kParameter);
}

Retainer::Role role_in_jax(Retainer::Role so_far, std::string_view name, std::string_view type) {
  // An optimizer's state has the shape of the weights, and so their names too.
  if (so_far == Retainer::OPTIMIZER_STATE || names_jax_optimizer_state(name) ||
      is_type_of_optimizer_state(type)) {
    return Retainer::OPTIMIZER_STATE;
  }
  return so_far == Retainer::GRADIENT || names_jax_gradients(name) ? Retainer::GRADIENT
         : names_jax_weights(name)                                 ? Retainer::PARAMETER
                                                                   : so_far;
}

}  // namespace

uint32_t PathTree::extend(uint32_t path, const std::string& step) {
  const auto [entry, is_new] = numbers_.try_emplace({path, step}, paths_.size());
  if (is_new) {
    paths_.push_back({path, length(path) + 1, step});
  }
  return entry->second;
}

std::vector<std::string> PathTree::steps(uint32_t path) const {
  std::vector<std::string> all(length(path));
  for (; path != 0; path = paths_[path].before) {
    all[length(path) - 1] = paths_[path].step;
  }
  return all;
}

std::string PathTree::text(uint32_t path) const {
  return path == 0 ? "" : text(paths_[path].before) + paths_[path].step;
}

int PathTree::count_of(const std::string& step, uint32_t path) const {
  return path == 0 ? 0 : count_of(step, paths_[path].before) + (paths_[path].step == step ? 1 : 0);
}

const RoutePath& Paths::to(uint32_t node) {
  std::vector<const HeapEdge*> unknown;
  uint32_t at = node;
  while (!known_.contains(at) && routes_.last_edge(at) != nullptr) {
    at = unknown.emplace_back(routes_.last_edge(at))->from;
  }
  if (!known_.contains(at)) {
    known_[at] = start_at(at);
  }
  for (auto edge = unknown.rbegin(); edge != unknown.rend(); ++edge) {
    known_[(*edge)->to] = extended(known_[(*edge)->from], **edge);
  }
  return known_[node];
}

RoutePath Paths::start_at(uint32_t node) {
  RoutePath path{.root = routes_.root_at(node)};
  if (const std::string text = root_text(graph_[node], path.root); !text.empty()) {
    path.whole = path.last_named.path = tree_.extend(0, text);
  }
  path.through_exception = path.root == Retainer::HANDLED_EXCEPTION;
  path.is_cut_off = path.root == Retainer::GRAD_CYCLE || path.root == Retainer::GRAPH_CYCLE;
  return path;
}

std::string Paths::step_for_variable(const HeapEdge& edge) const {
  const HeapNode& owner = graph_[edge.from];
  const std::string_view name = edge.name.empty() ? "?" : edge.name;
  if (owner.kind == NodeKind::kRunningFrame) {
    return fmt::format(" → {}", name);
  }
  if (owner.kind == NodeKind::kFrame) {
    return fmt::format(" → {} → {}", call_text(owner), name);
  }
  if (owner.kind != NodeKind::kGlobals) {
    return fmt::format(" → {} {}",
                       graph_[edge.to].kind == NodeKind::kCell ? "closure →" : "default of", name);
  }
  if (owner.name.empty() || is_one_of(owner.name, {"__main__", "__mp_main__"})) {
    return std::string(name);
  }
  return fmt::format("{}.{}", owner.name, name);
}

// Empty for an edge that a person does not think of.
std::string Paths::step_for(const HeapEdge& edge) const {
  const HeapNode& from = graph_[edge.from];
  const HeapNode& to = graph_[edge.to];
  if (edge.kind == EdgeKind::kVariable) {
    return step_for_variable(edge);
  }
  if (from.kind == NodeKind::kTraceback || from.kind == NodeKind::kCell ||
      (to.kind == NodeKind::kFrame && from.kind == NodeKind::kFrame) ||
      to.kind == NodeKind::kTraceback || is_wrapped_function(edge.name)) {
    return "";
  }
  switch (edge.kind) {
    case EdgeKind::kAttribute:
      return is_wrapped_module(edge.name)                ? ""
             : edge.name.empty() || is_number(edge.name) ? ".*"
                                                         : fmt::format(".{}", edge.name);
    case EdgeKind::kValue:
      return is_field_name(edge.name, from.number) ? fmt::format("['{}']", edge.name)
                                                   : std::string(kAnyItem);
    case EdgeKind::kValueOf:
      return std::string(kAnyItem);
    case EdgeKind::kKey:
      return ".keys()[*]";
    case EdgeKind::kAttributes:
      return ".__dict__";
    case EdgeKind::kGrad:
      return ".grad";
    case EdgeKind::kHook:
      return " → hooks";
    case EdgeKind::kMember:
      return from.name.empty() ? "" : " → native members";
    case EdgeKind::kUnnamed:
      return from.kind == NodeKind::kCollection || from.kind == NodeKind::kDict
                 ? std::string(kAnyItem)
             : is_memo(from.name)              ? " → lru_cache"
             : from.kind == NodeKind::kObject  ? fmt::format(" → ({})", from.name)
             : from.kind == NodeKind::kGlobals ? fmt::format("{}.?", from.name)
                                               : "";
    default:
      return "";
  }
}

void Paths::add_step(RoutePath& path, const HeapEdge& edge, const std::string& step) {
  const bool is_item = step.ends_with(kAnyItem) || is_memo(graph_[edge.from].name);
  // A third `.previous` is a linked list, which would give each of its items a path of its own.
  const bool is_chain = !is_item && edge.in_module == HeapEdge::InModule::kNo &&
                        tree_.count_of(step, path.whole) >= 2;
  path.is_cut_off = is_chain || tree_.length(path.whole) == kMostSteps;
  path.whole = tree_.extend(path.whole, path.is_cut_off ? "…" : step);
  // What lies beyond an exception or a cycle is not the user's to change.
  if (path.through_exception || path.root >= Retainer::AUTOCAST_CACHE) {
    return;
  }
  path.last_named = {path.whole, &edge};
  if (is_item || is_chain) {
    path.collections.push_back({path.whole, &edge, graph_.edges_from(edge.from).size()});
  }
}

RoutePath Paths::extended(RoutePath path, const HeapEdge& edge) {
  const HeapNode& from = graph_[edge.from];
  const HeapNode& to = graph_[edge.to];
  if (from.kind == NodeKind::kGlobals && is_last_exception(from.name, edge.name)) {
    path.root = Retainer::LAST_EXCEPTION;
  } else if (from.kind == NodeKind::kGlobals && edge.name == "Out" && from.is_notebook) {
    path.root = Retainer::NOTEBOOK_OUTPUT;
  }
  if (!path.is_cut_off) {
    if (const std::string step = step_for(edge); !step.empty()) {
      add_step(path, edge, step);
    }
    path.through_hook |= edge.kind == EdgeKind::kHook || has_hooks(edge.name);
    path.through_memo |= is_memo(from.name);
    path.through_exception |= is_error(to.kind);
    path.is_kv_cache |= leads_to_kv_cache(from, edge, to);
    path.role_in_jax = role_in_jax(path.role_in_jax, edge.name, to.name);
    path.last_name =
        edge.name.empty() || edge.kind == EdgeKind::kValue ? path.last_name : edge.name;
  }
  if (to.kind == NodeKind::kGraphNode && !path.through_graph) {
    path.whole = path.is_cut_off ? path.whole : tree_.extend(path.whole, " → autograd graph");
    path.through_graph = path.is_cut_off = true;
    path.is_kv_cache = false;
  }
  return path;
}

}  // namespace vramtap::collector
