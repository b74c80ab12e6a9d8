// Memory for the allocation nodes of graphs: the pool `cuda_graph`, of which only totals are known.
#pragma once

#include "interpose/cuda/observation.h"

namespace vramtap::interpose {

bool any_graph_allocates();

// `node` has the address, size and device of a new allocation node.
void publish_graph_node(Observation& observation, Event node);

// Publishes the totals that have changed, on the devices that have such nodes.
void refresh_graph_memory(Observation& observation);

}  // namespace vramtap::interpose
