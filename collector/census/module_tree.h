// The torch.nn.Modules of a census, each with its path: "model.layers.5.mlp".
#pragma once

#include "collector/census/paths.h"

namespace vramtap::collector {

class ModuleTree {
 public:
  ModuleTree(const HeapGraph& graph, const Routes& routes, Paths& paths, const PathTree& tree);

  struct Module {
    uint32_t parent = kNowhere;
    std::string name;  // in its parent; its position there, if that is no identifier
    std::string path;
    bool has_variable = false;  // otherwise the path starts with the name of a class
  };
  [[nodiscard]] const std::map<uint32_t, Module>& by_node() const { return modules_; }

  // The innermost module that both are in; kNowhere if there is none.
  [[nodiscard]] uint32_t common_parent(uint32_t one, uint32_t other) const;

 private:
  // From the module itself outwards.
  [[nodiscard]] std::vector<uint32_t> lineage(uint32_t node) const;

  std::map<uint32_t, Module> modules_;
};

}  // namespace vramtap::collector
