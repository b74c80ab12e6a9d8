// cudaMallocAsync and its relatives: blocks of the pool `cuda_async`.
#include "interpose/cuda/cuda_pools.h"
#include "interpose/cuda/graphs.h"
#include "interpose/cuda/handlers.h"
#include "interpose/cuda/observation.h"
#include "interpose/cuda/queries.h"

namespace vramtap::interpose {
namespace {

constexpr auto kUsuallyNone = Observation::Effect::kUsuallyNone;

void publish_block(Observation& observation, Event event) {
  const PoolMembership member = pool_of(event.address);
  event.device = member.device != kNoDevice && !member.on_host ? member.device : current_device();
  if (member.on_host || member.is_managed) {
    event.memory = member.is_managed ? Memory::kManaged : Memory::kPinned;
    event.pool = PoolId::kNone;
    observation.describe_and_publish(event);
    return;
  }
  event.extra = reinterpret_cast<uintptr_t>(member.pool);
  observation.describe(event);
  // In this order, reserved is never below allocated.
  refresh_cuda_pool(observation, member.pool, event.device, event.pool);
  observation.publish(event);
}

}  // namespace

void on_alloc_async(Call& call, CUdeviceptr* out, size_t size, CUstream stream) {
  Observation observation(start_observing(), kUsuallyNone);
  const bool succeeded = call.run();
  if (observation.recording() == nullptr || (succeeded && (out == nullptr || *out == 0))) {
    return;
  }
  stream = call.explicit_stream(stream);
  observation.recording()->define_pool(PoolId::kCudaAsync, "cuda_async", {});
  Event event{.address = succeeded ? *out : 0,
              .size = size,
              .stream = observation.stream_id(stream),
              .kind = Kind::kAllocate,
              .memory = Memory::kStreamOrdered,
              .pool = PoolId::kCudaAsync};
  if (!succeeded) {
    refresh_cuda_pools(observation);
    event.device = current_device();
    observation.publish_outcome(call, event);
  } else if (is_capturing(stream)) {
    event.device = current_device();
    publish_graph_node(observation, event);
  } else {
    publish_block(observation, event);
  }
}

void on_alloc_from_pool(Call& call, CUdeviceptr* out, size_t size, CUmemoryPool /*pool*/,
                        CUstream stream) {
  on_alloc_async(call, out, size, stream);
}

void on_free_async(Call& call, CUdeviceptr address, CUstream stream) {
  Observation observation(address != 0 ? Recording::current() : nullptr, kUsuallyNone);
  // During a capture this only adds a node. The ledger knows graph addresses, and frees nothing for
  // them.
  observation.release(call, {.address = address,
                             .stream = observation.stream_id(call.explicit_stream(stream)),
                             .kind = Kind::kFree});
  if (any_graph_allocates() && !is_capturing(call.explicit_stream(stream))) {
    refresh_graph_memory(observation);
  }
}

void on_pool_trim(Call& call, CUmemoryPool /*pool*/, size_t /*keep*/) {
  Observation observation(Recording::current());
  call.run();
  refresh_cuda_pools(observation);
}

void on_pool_destroy(Call& call, CUmemoryPool pool) {
  Observation observation(Recording::current());
  destroy_cuda_pool(observation, call, pool);
}

void on_synchronize(Call& call, const void* /*what*/) {
  // The wait itself is not observed. Otherwise a job that mostly waits would never get a footprint
  // sample.
  call.run();
  if (any_cuda_pool_holds_memory() || any_graph_allocates()) {
    Observation observation(Recording::current(), kUsuallyNone);
    refresh_cuda_pools(observation);
    refresh_graph_memory(observation);
  }
}

}  // namespace vramtap::interpose
