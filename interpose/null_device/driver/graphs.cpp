#include "interpose/null_device/driver/graphs.h"

#include <algorithm>

#include "interpose/null_device/driver/streams.h"

namespace null_device {
namespace {

const std::shared_ptr<Pool>& graph_memory(int device) {
  std::shared_ptr<Pool>& pool = state().devices[device].graph_memory;
  if (!pool) {
    pool = std::make_shared<Pool>(device);
  }
  return pool;
}

// The most that the graph's own allocations hold at one time.
uint64_t peak_of(const Graph& graph) {
  std::map<uint64_t, uint64_t> sizes;
  uint64_t now = 0;
  uint64_t peak = 0;
  for (const MemoryNode& node : graph.nodes) {
    now = now + node.size - std::exchange(sizes[node.address], node.size);
    peak = std::max(peak, now);
  }
  return peak;
}

// What an earlier launch allocated and nobody has freed.
uint64_t unfreed_bytes(const Graph& graph) {
  uint64_t bytes = 0;
  for (const MemoryNode& node : graph.nodes) {
    bytes += state().allocations.contains(node.address) ? node.size : 0;
  }
  return bytes;
}

void run(const Graph& graph) {
  for (const MemoryNode& node : graph.nodes) {
    if (node.size != 0) {
      state().allocations.erase(node.address);
    }
  }
  for (const MemoryNode& node : graph.nodes) {
    if (node.size == 0) {
      state().allocations.erase(node.address);
      continue;
    }
    state().allocations.emplace(node.address,
                                Allocation{.kind = AllocationKind::kGraph,
                                           .size = node.size,
                                           .device = graph.device,
                                           .addresses = node.range,
                                           .use = PoolUse(graph_memory(graph.device), node.size)});
  }
}

}  // namespace

CUresult capture_alloc(Graph& graph, CUdeviceptr* out, size_t size) {
  const auto range = state().graph_addresses.take(size);
  if (!range) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  graph.nodes.push_back({range->start(), size, range});
  return write_result(out, range->start());
}

CUresult capture_free(Graph& graph, CUdeviceptr address) {
  if (!state().graph_addresses.contains(address)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  graph.nodes.push_back({address, 0, nullptr});
  return CUDA_SUCCESS;
}

CUresult graph_create(CUgraph* out, unsigned flags) {
  return out != nullptr && flags == 0 ? write_result(out, state().graphs.add(Graph{}))
                                      : CUDA_ERROR_INVALID_VALUE;
}

CUresult graph_add_allocation(CUgraphNode* out, CUgraph handle, const CUgraphNode* /*dependencies*/,
                              size_t /*dependency_count*/, CUDA_MEM_ALLOC_NODE_PARAMS* node) {
  const auto graph = state().graphs.find(handle);
  if (out == nullptr || !graph || node == nullptr || node->bytesize == 0) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const std::optional<int> device = device_of(node->poolProps.location);
  if (!device || *device == kHost || (!graph->nodes.empty() && *device != graph->device)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  graph->device = *device;
  const CUresult status = capture_alloc(*graph, &node->dptr, node->bytesize);
  return status == CUDA_SUCCESS ? write_result(out, reinterpret_cast<CUgraphNode>(node->dptr))
                                : status;
}

CUresult graph_add_node(CUgraphNode* out, CUgraph handle, const CUgraphNode* dependencies,
                        const CUgraphEdgeData* /*edges*/, size_t dependency_count,
                        CUgraphNodeParams* node) {
  if (node == nullptr || node->type != CU_GRAPH_NODE_TYPE_MEM_ALLOC) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  CUDA_MEM_ALLOC_NODE_PARAMS allocation{.poolProps = node->alloc.poolProps,
                                        .bytesize = node->alloc.bytesize};
  const CUresult status =
      graph_add_allocation(out, handle, dependencies, dependency_count, &allocation);
  node->alloc.dptr = allocation.dptr;
  return status;
}

CUresult graph_instantiate(CUgraphExec* out, CUgraph handle, unsigned long long flags) {
  const auto graph = state().graphs.find(handle);
  if (out == nullptr || !graph) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const bool auto_free = (flags & CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH) != 0;
  return write_result(out,
                      state().executable_graphs.add(Graph{graph->device, graph->nodes, auto_free}));
}

CUresult graph_upload(CUgraphExec handle, CUstream stream) {
  const auto graph = state().executable_graphs.find(handle);
  if (!graph) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (const CUresult status = find_stream(stream).status; status != CUDA_SUCCESS) {
    return status;
  }
  const bool fits = graph_memory(graph->device)->make_room(peak_of(*graph) - unfreed_bytes(*graph));
  return fits ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult graph_launch(CUgraphExec handle, CUstream stream) {
  const auto graph = state().executable_graphs.find(handle);
  if (!graph || (!graph->auto_free && unfreed_bytes(*graph) != 0)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const CUresult status = graph_upload(handle, stream);
  if (status == CUDA_SUCCESS) {
    run(*graph);
  }
  return status;
}

CUresult graph_destroy_executable(CUgraphExec handle) {
  return state().executable_graphs.erase(handle) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult graph_destroy(CUgraph handle) {
  return state().graphs.erase(handle) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult graph_memory_attribute(CUdevice device, CUgraphMem_attribute attribute, void* value) {
  if (!valid_device(device)) {
    return CUDA_ERROR_INVALID_DEVICE;
  }
  const Pool& pool = *graph_memory(device);
  auto* out = static_cast<uint64_t*>(value);
  switch (attribute) {
    case CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT:
      return write_result(out, pool.used);
    case CU_GRAPH_MEM_ATTR_USED_MEM_HIGH:
      return write_result(out, pool.used_high);
    case CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT:
      return write_result(out, pool.reserved.bytes());
    case CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH:
      return write_result(out, pool.reserved_high);
    default:
      return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult graph_memory_trim(CUdevice device) {
  if (!valid_device(device)) {
    return CUDA_ERROR_INVALID_DEVICE;
  }
  graph_memory(device)->trim(0);
  return CUDA_SUCCESS;
}

}  // namespace null_device
