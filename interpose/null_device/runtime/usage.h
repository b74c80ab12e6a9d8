// The blocks that PyTorch has handed out. The null device follows them to forget the values of a
// freed block, to tell when a job has become steady, and to bound what busy streams would cost.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace null_device {

struct Usage {
  uint64_t allocations;
  uint64_t allocated;
  uint64_t allocated_peak;
  uint64_t reserved_peak;
  uint64_t step_peak;  // of allocated bytes, since the last end_step()
};
Usage current_usage();
Usage end_step();

void on_block_taken(uint64_t bytes, uint64_t reserved);
void on_block_freed(const void* address, uint64_t bytes);

// On a real card, such a block cannot be reused after its free until that stream has caught up.
void on_block_shared(const void* address, cudaStream_t stream);
void on_stream_waits_for(cudaStream_t waiter, cudaStream_t other);
void on_stream_finished(cudaStream_t stream);
void on_device_finished();

}  // namespace null_device
