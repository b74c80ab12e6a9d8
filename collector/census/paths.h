// Puts routes into words, with indices folded, so that like blocks get the same path.
#pragma once

#include <map>
#include <unordered_map>

#include "collector/census/routes.h"

namespace vramtap::collector {

// Steps as a tree, in which a path is one number. 0 is the empty path.
class PathTree {
 public:
  uint32_t extend(uint32_t path, const std::string& step);
  [[nodiscard]] std::vector<std::string> steps(uint32_t path) const;
  [[nodiscard]] std::string text(uint32_t path) const;
  [[nodiscard]] int length(uint32_t path) const { return paths_[path].length; }
  [[nodiscard]] int count_of(const std::string& step, uint32_t path) const;

 private:
  struct Entry {
    uint32_t before;
    int length;
    std::string step;
  };
  std::vector<Entry> paths_ = {{}};
  std::map<std::pair<uint32_t, std::string>, uint32_t> numbers_;
};

// A place on a route that a person could drop.
struct Variable {
  uint32_t path = 0;
  const HeapEdge* edge = nullptr;  // null at the start of a route
  size_t items = 0;                // if the edge is one of a collection's, how many that has
};

struct RoutePath {
  uint32_t whole = 0;
  Variable last_named;
  std::vector<Variable> collections;  // outermost first
  std::string_view last_name;
  pb::Retainer::Root root = pb::Retainer::USERS_VARIABLE;
  pb::Retainer::Role role_in_jax = pb::Retainer::NONE;
  bool is_kv_cache = false;
  bool through_graph = false;
  bool through_hook = false;
  bool through_exception = false;
  bool through_memo = false;
  bool is_cut_off = false;  // further steps are not shown
};

class Paths {
 public:
  Paths(const HeapGraph& graph, const Routes& routes, PathTree& tree)
      : graph_(graph), routes_(routes), tree_(tree) {}

  // For a node that the routes reach.
  const RoutePath& to(uint32_t node);

 private:
  RoutePath start_at(uint32_t node);
  RoutePath extended(RoutePath path, const HeapEdge& edge);
  [[nodiscard]] std::string step_for(const HeapEdge& edge) const;
  [[nodiscard]] std::string step_for_variable(const HeapEdge& edge) const;
  void add_step(RoutePath& path, const HeapEdge& edge, const std::string& step);

  const HeapGraph& graph_;
  const Routes& routes_;
  PathTree& tree_;
  std::unordered_map<uint32_t, RoutePath> known_;
};

}  // namespace vramtap::collector
