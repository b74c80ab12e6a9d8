// For each node, the way to it that a person would look for first: from their own variables before
// a library's, and by plain attributes before closures and graphs.
#pragma once

#include <queue>

#include "collector/census/heap_graph.h"
#include "trace.pb.h"

namespace vramtap::collector {

// Each unit of a route's cost has so many parts, which only break ties.
inline constexpr uint64_t kFractions = 1 << 20;

class Routes {
 public:
  // To everything, including what no root leads to, if the census saw every object.
  explicit Routes(const HeapGraph& graph);
  // Without the edges that are cut, and without what a library's running code will let go of.
  Routes(const HeapGraph& graph, const std::vector<bool>& is_cut);

  [[nodiscard]] bool reaches(uint32_t node) const { return routes_[node].cost != kUnreached; }
  [[nodiscard]] bool is_rooted(uint32_t node) const {
    return routes_[node].cost < kUnrootedCost * kFractions;
  }
  [[nodiscard]] uint64_t cost(uint32_t node) const { return routes_[node].cost; }
  // Null where a route starts.
  [[nodiscard]] const HeapEdge* last_edge(uint32_t node) const {
    return routes_[node].edge != kNowhere ? &graph_.edges()[routes_[node].edge] : nullptr;
  }
  // For a node at which a route starts.
  [[nodiscard]] pb::Retainer::Root root_at(uint32_t node) const { return routes_[node].root; }

 private:
  static constexpr uint64_t kUnreached = UINT64_MAX;
  static constexpr uint64_t kUnrootedCost = uint64_t{1} << 42;
  struct Route {
    uint64_t cost = kUnreached;
    uint32_t edge = kNowhere;
    pb::Retainer::Root root = pb::Retainer::USERS_VARIABLE;
    bool is_final = false;
  };

  void start_at_roots(bool takes_library_frames);
  void start_at(uint32_t node, uint64_t cost, pb::Retainer::Root root);
  void spread(const std::vector<bool>& is_cut);
  void reach_unrooted();
  [[nodiscard]] std::vector<uint32_t> unreached_in_finishing_order() const;
  void start_in_cycle(const std::vector<uint32_t>& members);

  const HeapGraph& graph_;
  std::vector<Route> routes_;
  // By cost. Of equals the later node comes first, and of two frames that is the outer one.
  using Candidate = std::pair<uint64_t, uint32_t>;
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates_;
};

}  // namespace vramtap::collector
