// The retainer of each block that a census leads to.
#pragma once

#include "collector/census/roles.h"
#include "collector/ledger/lazy_snapshot.h"

namespace vramtap::collector {

struct KeptBlock {
  const ledger::LiveMemory* block;
  pb::Retainer retainer;  // with no id
  uint32_t module;        // its node, or kNowhere
};

struct CensusReading {
  explicit CensusReading(const HeapGraph& heap)
      : graph(heap),
        routes(heap),
        paths(heap, routes, tree),
        modules(heap, routes, paths, tree),
        roles(find_roles(heap, modules)) {}

  // `blocks` are in order of address, and so is the result.
  std::vector<KeptBlock> kept_among(std::span<const ledger::LiveMemory* const> blocks);

  const HeapGraph& graph;
  PathTree tree;
  Routes routes;
  Paths paths;
  ModuleTree modules;
  std::vector<ObjectRole> roles;
};

}  // namespace vramtap::collector
