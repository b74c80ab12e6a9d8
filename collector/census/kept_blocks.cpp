#include "collector/census/kept_blocks.h"

#include <set>
#include <utility>

#include "proto/trace/limits.h"

namespace vramtap::collector {
namespace {

using ledger::LiveMemory;

// A block, and the census's buffers that lie in it. The one with the cheapest route is first.
struct FoundBlock {
  const LiveMemory* block;
  std::vector<uint32_t> buffers;
  Variable variable;
  std::vector<uint32_t> also;  // paths
};

std::vector<FoundBlock> find_blocks(const CensusReading& census,
                                    std::span<const LiveMemory* const> blocks) {
  std::map<size_t, std::vector<uint32_t>> buffers;  // by the index of the block
  for (uint32_t node = 0; node < census.graph.size(); ++node) {
    if (census.graph[node].kind != NodeKind::kBuffer || !census.routes.reaches(node)) {
      continue;
    }
    const uint64_t address = census.graph[node].address;
    const auto after = std::ranges::upper_bound(
        blocks, address, {}, [](const LiveMemory* block) { return block->event.address; });
    if (after != blocks.begin() && address - after[-1]->event.address < after[-1]->event.size) {
      buffers[after - blocks.begin() - 1].push_back(node);
    }
  }
  std::vector<FoundBlock> found;
  for (auto& [index, nodes] : buffers) {
    std::ranges::sort(nodes, {}, [&](uint32_t node) { return census.routes.cost(node); });
    found.push_back({blocks[index], std::move(nodes)});
  }
  return found;
}

Variable widest_on(const RoutePath& path) {
  return path.collections.empty() ? path.last_named
                                  : std::ranges::max(path.collections, {}, &Variable::items);
}

Variable outermost_on(const RoutePath& path) {
  const auto first =
      std::ranges::find_if(path.collections, [](const Variable& one) { return one.items > 1; });
  return first != path.collections.end() ? *first : widest_on(path);
}

// Whether the collection at this depth was filled one item after another. `blocks` are oldest
// first.
bool grows_at(size_t depth, CensusReading& census, std::span<FoundBlock* const> blocks) {
  std::set<const HeapEdge*> items;
  const HeapEdge* last = nullptr;
  size_t changes = 0;
  for (const FoundBlock* found : blocks) {
    const std::vector<Variable>& all = census.paths.to(found->buffers.front()).collections;
    const HeapEdge* item = depth < all.size() ? all[depth].edge : nullptr;
    items.insert(item);
    changes += std::exchange(last, item) != item ? 1 : 0;
  }
  return items.size() > 1 && changes < 2 * items.size();
}

// In `folds[*].optimizer.state[*]` it is the first collection that grows, and in
// `heads[*].history[*]` the second.
void choose_variables(CensusReading& census, std::vector<FoundBlock>& all) {
  std::map<uint32_t, std::vector<FoundBlock*>> by_path;
  for (FoundBlock& found : all) {
    by_path[census.paths.to(found.buffers.front()).whole].push_back(&found);
  }
  for (auto& [whole, blocks] : by_path) {
    std::ranges::sort(blocks, {}, [](const FoundBlock* found) { return found->block->serial; });
    const size_t count = census.paths.to(blocks.front()->buffers.front()).collections.size();
    size_t depth = 0;
    while (depth < count && !grows_at(depth, census, blocks)) {
      ++depth;
    }
    for (FoundBlock* found : blocks) {
      const RoutePath& path = census.paths.to(found->buffers.front());
      found->variable = depth < path.collections.size() ? path.collections[depth] : widest_on(path);
    }
  }
}

void cut_variable(const HeapGraph& graph, const Variable& variable, std::vector<bool>& is_cut) {
  if (variable.edge == nullptr || is_cut[graph.index_of(*variable.edge)]) {
    return;
  }
  for (const HeapEdge& edge :
       variable.items != 0 ? graph.edges_from(variable.edge->from) : std::span(variable.edge, 1)) {
    is_cut[graph.index_of(edge)] = true;
  }
}

// Asks what would still keep these blocks if their variable were dropped, and then that one too.
void find_other_retainers(CensusReading& census, std::span<FoundBlock* const> group) {
  constexpr int kMostOthers = 2;
  std::vector<bool> is_cut(census.graph.edges().size());
  for (const FoundBlock* found : group) {
    cut_variable(census.graph, found->variable, is_cut);
  }
  bool has_more = true;
  for (int round = 0; round < kMostOthers && std::exchange(has_more, false); ++round) {
    const Routes routes(census.graph, is_cut);
    Paths paths(census.graph, routes, census.tree);
    for (FoundBlock* found : group) {
      const uint32_t buffer = *std::ranges::min_element(
          found->buffers, {}, [&](uint32_t node) { return routes.cost(node); });
      if (!routes.reaches(buffer)) {
        continue;
      }
      const RoutePath& path = paths.to(buffer);
      const Variable other = outermost_on(path);
      // Whatever a running function has computed from a tensor shares that tensor's graph.
      const bool is_passing =
          path.root == pb::Retainer::USERS_FRAME && path.through_graph && other.items == 0;
      if (!is_passing && other.path != found->variable.path &&
          std::ranges::count(found->also, other.path) == 0) {
        found->also.push_back(other.path);
      }
      cut_variable(census.graph, other, is_cut);
      has_more = true;
    }
  }
}

// Each variable takes a search of the whole graph, and the job may be waiting for the collector.
void find_others_for_largest(CensusReading& census, std::vector<FoundBlock>& all) {
  constexpr size_t kMostVariables = 12;
  constexpr size_t kMostEdgesSearched = 1'000'000;
  struct Group {
    uint64_t bytes = 0;
    std::vector<FoundBlock*> blocks;
  };
  std::map<uint32_t, Group> by_path;
  for (FoundBlock& found : all) {
    Group& group = by_path[found.variable.path];
    group.bytes += found.block->event.size;
    group.blocks.push_back(&found);
  }
  std::multimap<uint64_t, const Group*, std::greater<>> largest_first;
  for (const auto& [path, group] : by_path) {
    largest_first.emplace(group.bytes, &group);
  }
  size_t left =
      std::min(kMostVariables, 1 + kMostEdgesSearched / (census.graph.edges().size() + 1));
  for (auto next = largest_first.begin(); next != largest_first.end() && left-- > 0; ++next) {
    find_other_retainers(census, next->second->blocks);
  }
}

// For each buffer, the nodes that lead straight to it.
std::multimap<uint32_t, uint32_t> holders_of_buffers(const HeapGraph& graph) {
  std::multimap<uint32_t, uint32_t> holders;
  for (const HeapEdge& edge : graph.edges()) {
    if (graph[edge.to].kind == NodeKind::kBuffer) {
      holders.emplace(edge.to, edge.from);
    }
  }
  return holders;
}

// How many times larger a block is than all the views in it; 0 if not twice, or unknown.
uint64_t view_ratio(const CensusReading& census, const FoundBlock& found,
                    const std::multimap<uint32_t, uint32_t>& holders) {
  // A loop's iterator may have the other views, and only a census of all objects sees those.
  if (found.buffers.size() != 1 ||
      (!census.graph.saw_every_object() && found.variable.items == 0)) {
    return 0;
  }
  const uint64_t size = ledger::requested_bytes(found.block->event).value_or(0);
  uint64_t viewed = 0;
  for (auto [next, end] = holders.equal_range(found.buffers.front()); next != end; ++next) {
    const HeapNode& holder = census.graph[next->second];
    const bool is_view =
        holder.kind == NodeKind::kTensorImpl && holder.number != 0 && holder.number < size;
    // A view's base has no root: the view keeps it, in a way that the census leaves out.
    if (!is_view && census.routes.is_rooted(next->second)) {
      return 0;
    }
    viewed += is_view ? holder.number : 0;
  }
  return viewed != 0 && viewed <= size / 2 ? (size + viewed / 2) / viewed : 0;
}

pb::Retainer retainer_for(const RoutePath& path, const Variable& variable, const PathTree& tree) {
  pb::Retainer retainer;
  for (const std::string& step : tree.steps(path.whole)) {
    retainer.add_steps(step);
  }
  retainer.set_variable_steps(tree.length(variable.path));
  retainer.set_root(path.root);
  retainer.set_in_collection(variable.items != 0);
  retainer.set_through_graph(path.through_graph);
  retainer.set_through_hook(path.through_hook);
  retainer.set_through_exception(path.through_exception);
  retainer.set_through_memo(path.through_memo);
  return retainer;
}

}  // namespace

std::vector<KeptBlock> CensusReading::kept_among(std::span<const LiveMemory* const> blocks) {
  std::vector<FoundBlock> all = find_blocks(*this, blocks);
  choose_variables(*this, all);
  find_others_for_largest(*this, all);
  const std::multimap<uint32_t, uint32_t> holders = holders_of_buffers(graph);
  std::vector<KeptBlock> kept;
  for (const FoundBlock& found : all) {
    const uint32_t buffer = found.buffers.front();
    const RoutePath& path = paths.to(buffer);
    const HeapEdge* last = routes.last_edge(buffer);
    pb::Retainer retainer = retainer_for(path, found.variable, tree);
    retainer.set_role(path.is_kv_cache ? pb::Retainer::KV_CACHE
                      : last != nullptr && graph[last->from].kind == NodeKind::kJaxArray
                          ? path.role_in_jax
                          : roles[buffer].role);
    retainer.set_view_ratio(routes.is_rooted(buffer) ? view_ratio(*this, found, holders) : 0);
    for (const uint32_t other : found.also) {
      retainer.add_also(tree.text(other).substr(0, trace::kMaxTextBytes));
    }
    kept.push_back({found.block, std::move(retainer), roles[buffer].module});
  }
  return kept;
}

}  // namespace vramtap::collector
