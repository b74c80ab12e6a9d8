// Graphs of allocation and free nodes, and each device's graph memory.
#pragma once

#include <cuda.h>

#include "interpose/null_device/driver/state.h"

namespace null_device {

// A captured allocation has its address at once, and memory only when the graph is launched.
CUresult capture_alloc(Graph& graph, CUdeviceptr* out, size_t size);
CUresult capture_free(Graph& graph, CUdeviceptr address);

// Entry points.
CUresult graph_create(CUgraph* out, unsigned flags);
// Nodes run in the order in which they were added, and all of a graph's are on one device.
CUresult graph_add_allocation(CUgraphNode* out, CUgraph handle, const CUgraphNode* dependencies,
                              size_t dependency_count, CUDA_MEM_ALLOC_NODE_PARAMS* node);
// Allocation nodes only.
CUresult graph_add_node(CUgraphNode* out, CUgraph handle, const CUgraphNode* dependencies,
                        const CUgraphEdgeData* edges, size_t dependency_count,
                        CUgraphNodeParams* node);
CUresult graph_instantiate(CUgraphExec* out, CUgraph handle, unsigned long long flags);
CUresult graph_upload(CUgraphExec handle, CUstream stream);
CUresult graph_launch(CUgraphExec handle, CUstream stream);
CUresult graph_destroy_executable(CUgraphExec handle);
CUresult graph_destroy(CUgraph handle);
CUresult graph_memory_attribute(CUdevice device, CUgraphMem_attribute attribute, void* value);
CUresult graph_memory_trim(CUdevice device);

}  // namespace null_device
