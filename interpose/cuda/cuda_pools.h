// Tracks the reserved bytes of CUDA's own memory pools. No call reports when they grow or shrink,
// so they are queried.
#pragma once

#include "interpose/cuda/observation.h"

namespace vramtap::interpose {

// Queries `pool`, from which `user` has just allocated, and publishes its size if that has changed.
void refresh_cuda_pool(Observation& observation, CUmemoryPool pool, DeviceOrdinal device,
                       PoolId user);

// The same for every pool that holds memory.
void refresh_cuda_pools(Observation& observation);
bool any_cuda_pool_holds_memory();
uint64_t idle_in_cuda_pools(DeviceOrdinal device);
// Returns nothing before the pool's first block, or if the pool is in host memory.
std::optional<DeviceOrdinal> device_of_cuda_pool(CUmemoryPool pool);

// Runs the call that destroys `pool`, and stops querying that pool.
void destroy_cuda_pool(Observation& observation, Call& call, CUmemoryPool pool);

}  // namespace vramtap::interpose
