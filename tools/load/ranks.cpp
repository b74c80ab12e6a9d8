#include <algorithm>
#include <climits>

#include "proto/trace/rank.h"
#include "tools/load/run.h"

namespace vramtap::tools {

void complete_ranks(Run& run) {
  const auto number = [](const Trace& trace, std::string_view name) {
    return trace::read_count(trace.catalog.variable(name));
  };
  int64_t on_each_node = 1;
  int64_t nodes = 1;
  std::map<std::pair<std::string_view, int>, int> nodes_of_launchers;  // by host and pid
  for (const Trace& trace : run.traces) {
    const std::optional<int> node = number(trace, "NODE_RANK");
    const int local = number(trace, "LOCAL_RANK").value_or(0);
    nodes = std::max(nodes, int64_t{node.value_or(0)} + 1);
    if (node && local != 0) {
      const pb::Process& process = trace.process();
      on_each_node = std::max(on_each_node, int64_t{local} + 1);
      nodes_of_launchers[{process.host(), process.parent()}] = *node;
    }
  }
  for (Trace& trace : run.traces) {
    const pb::Process& process = trace.process();
    std::optional<int> node = process.has_rank() ? std::nullopt : number(trace, "NODE_RANK");
    std::optional<int> local = number(trace, "LOCAL_RANK");
    // A node's first rank starts the others, and may have used CUDA before it set its variables.
    if (const auto launcher = nodes_of_launchers.find({process.host(), process.pid()});
        launcher != nodes_of_launchers.end() && !local) {
      node = launcher->second;
      local = 0;
    }
    // Single files may not show how many ranks a node has.
    const bool is_certain =
        !run.may_lack_ranks || node == 0 || number(trace, "WORLD_SIZE") == nodes * on_each_node;
    if (node && local && is_certain) {
      trace.catalog.set_rank(
          static_cast<int>(std::min<int64_t>(*node * on_each_node + *local, INT_MAX)));
    }
  }
}

Ranks count_ranks(const std::vector<const Trace*>& traces) {
  Ranks result;
  std::set<uint32_t> ranks;
  for (const Trace* trace : traces) {
    const Catalog& catalog = trace->catalog;
    if (!catalog.process().has_rank()) {
      continue;
    }
    ranks.insert(catalog.process().rank());
    for (const std::string_view name :
         {"WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
      if (const std::optional<int> size = trace::read_count(catalog.variable(name))) {
        result.world_size = std::max<uint32_t>(result.world_size.value_or(0), *size);
        break;
      }
    }
  }
  result.count = ranks.size();
  const auto is_dry = [](const Trace* trace) { return !dry_card_of(trace->process()).empty(); };
  if (ranks.empty() || std::ranges::all_of(traces, is_dry)) {  // there, rank 0 stands for all
    return result;
  }
  ranks.insert(std::max(result.world_size.value_or(0), *ranks.rbegin()));
  uint32_t next = 0;
  for (const uint32_t rank : ranks) {
    if (rank > next) {
      result.missing.emplace_back(next, rank - 1);
    }
    next = rank + 1;
  }
  return result;
}

}  // namespace vramtap::tools
