// What each object is, by who holds it as what: a parameter is whatever a module holds as one.
#pragma once

#include "collector/census/module_tree.h"

namespace vramtap::collector {

struct ObjectRole {
  pb::Retainer::Role role = pb::Retainer::NONE;
  uint32_t module = kNowhere;  // the node of the module that it is for
  // Of a weight.
  uint32_t optimizer = kNowhere;
  bool gets_gradient = false;
};

// For each node.
std::vector<ObjectRole> find_roles(const HeapGraph& graph, const ModuleTree& modules);

}  // namespace vramtap::collector
