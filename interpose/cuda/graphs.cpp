#include "interpose/cuda/graphs.h"

#include <mutex>

#include "interpose/cuda/handlers.h"
#include "interpose/cuda/location.h"
#include "interpose/cuda/queries.h"
#include "interpose/process/exit.h"
#include "interpose/process/per_process.h"
#include "interpose/process/system.h"
#include "interpose/uses/watch.h"

namespace vramtap::interpose {
namespace {

struct GraphMemory {
  struct Device {
    std::atomic<bool> has_nodes;
    uint64_t reserved;  // as last published
    uint64_t used;
  };
  std::atomic<bool> has_nodes;
  SpinLock lock;
  Device devices[kNoDevice];
};
constinit PerProcess<GraphMemory> graph_state;

void refresh_device(Observation& observation, DeviceOrdinal device, GraphMemory::Device& known) {
  const auto publish = [&](Kind kind, uint64_t& before, uint64_t now) {
    if (now != before) {
      before = now;
      observation.changed_reserved();
      observation.describe_and_publish(
          {.size = now, .kind = kind, .device = device, .pool = PoolId::kCudaGraph});
    }
  };
  const uint64_t reserved =
      graph_memory(device, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT).value_or(known.reserved);
  const uint64_t used =
      graph_memory(device, CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT).value_or(known.used);
  // This order keeps reserved from ever being below used.
  publish(Kind::kPoolReserved, known.reserved, std::max(reserved, known.reserved));
  publish(Kind::kPoolUsed, known.used, used);
  publish(Kind::kPoolReserved, known.reserved, reserved);
}

// `Node` is either version of the driver's parameters for an allocation node.
template <class Node>
void publish_added_node(const Node& node) {
  Observation observation(Recording::current(), Observation::Effect::kUsuallyNone);
  if (const std::optional<DeviceOrdinal> device = device_at(node.poolProps.location)) {
    publish_graph_node(observation,
                       {.address = node.dptr, .size = node.bytesize, .device = *device});
  }
}

}  // namespace

bool any_graph_allocates() {
  const GraphMemory* state = graph_state.peek();
  return state != nullptr && state->has_nodes;
}

void publish_graph_node(Observation& observation, Event node) {
  GraphMemory* state = graph_state.get();
  if (observation.recording() == nullptr || state == nullptr || node.device == kNoDevice) {
    return;
  }
  observation.recording()->define_pool(PoolId::kCudaGraph, "cuda_graph",
                                       {.detail = Detail::kTotals});
  state->devices[node.device].has_nodes = true;
  state->has_nodes = true;
  node.kind = Kind::kAllocate;
  node.memory = Memory::kGraphNode;
  node.pool = PoolId::kCudaGraph;
  observation.describe_and_publish(node);
}

void refresh_graph_memory(Observation& observation) {
  if (observation.recording() == nullptr || !any_graph_allocates() || is_exiting()) {
    return;
  }
  GraphMemory& state = *graph_state.peek();
  const std::lock_guard hold(state.lock);
  for (DeviceOrdinal device = 0; device < kNoDevice; ++device) {
    if (state.devices[device].has_nodes) {
      refresh_device(observation, device, state.devices[device]);
    }
  }
}

void on_alloc_node(Call& call, CUgraphNode* /*out*/, CUgraph /*graph*/,
                   const CUgraphNode* /*dependencies*/, size_t /*count*/,
                   CUDA_MEM_ALLOC_NODE_PARAMS* node) {
  if (call.run() && node != nullptr) {
    publish_added_node(*node);
  }
}

void on_any_node(Call& call, CUgraphNode* /*out*/, CUgraph /*graph*/,
                 const CUgraphNode* /*dependencies*/, size_t /*count*/, CUgraphNodeParams* node) {
  if (call.run() && node != nullptr && node->type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) {
    publish_added_node(node->alloc);
  }
}

void on_any_node(Call& call, CUgraphNode* out, CUgraph graph, const CUgraphNode* dependencies,
                 const CUgraphEdgeData* /*edges*/, size_t count, CUgraphNodeParams* node) {
  on_any_node(call, out, graph, dependencies, count, node);
}

void on_capture_end(Call& call, CUstream /*stream*/, CUgraph* /*graph*/) {
  if (call.run() && Recording::current() != nullptr) {
    Observation(Recording::current(), Observation::Effect::kUsuallyNone)
        .publish({.kind = Kind::kGraphCaptured, .device = current_device()});
  }
}

void on_graph_change(Call& call, CUgraphExec /*graph*/, CUstream /*stream*/) {
  // PyTorch's own graphs have no allocation nodes, so their launches are not observed at all.
  Observation observation(any_graph_allocates() ? Recording::current() : nullptr,
                          Observation::Effect::kUsuallyNone);
  call.run();
  refresh_graph_memory(observation);
}

void on_graph_change(Call& call, CUdevice /*device*/) { on_graph_change(call, nullptr, nullptr); }

void on_graph_launch(Call& call, CUgraphExec graph, CUstream stream) {
  publish_unseen_use();
  on_graph_change(call, graph, stream);
}

}  // namespace vramtap::interpose
