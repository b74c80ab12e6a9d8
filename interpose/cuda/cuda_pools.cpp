#include "interpose/cuda/cuda_pools.h"

#include <algorithm>
#include <mutex>
#include <span>

#include "interpose/cuda/queries.h"
#include "interpose/process/exit.h"
#include "interpose/process/per_process.h"
#include "interpose/process/system.h"

namespace vramtap::interpose {
namespace {

constexpr size_t kMaxPools = 256;

struct CudaPool {
  std::atomic<CUmemoryPool> handle;  // null in an unused entry
  std::atomic<uint64_t> reserved;    // as last published
  std::atomic<PoolId> framework;     // a pool that is built on this one
  DeviceOrdinal device;
};

struct CudaPools {
  // Held from the query until its result is published, so that an older result cannot overtake a
  // newer one.
  SpinLock lock;
  std::atomic<size_t> count;
  CudaPool entries[kMaxPools];

  std::span<CudaPool> in_use() { return {entries, count.load()}; }

  CudaPool* find(CUmemoryPool handle) {
    const std::span<CudaPool> all = in_use();
    const auto found =
        std::ranges::find(all, handle, [](CudaPool& pool) { return pool.handle.load(); });
    return found != all.end() ? &*found : nullptr;
  }

  CudaPool* add(CUmemoryPool handle, DeviceOrdinal device) {
    CudaPool* pool = find(nullptr);
    if (pool == nullptr && count < kMaxPools) {
      pool = &entries[count++];
    }
    if (pool != nullptr) {
      pool->device = device;
      pool->reserved = 0;
      pool->framework = PoolId::kNone;
      pool->handle = handle;
    }
    return pool;
  }
};
constinit PerProcess<CudaPools> pools;

void publish(Observation& observation, CudaPool& pool, uint64_t reserved, uint8_t flags = 0) {
  Event event{.address = reinterpret_cast<uintptr_t>(pool.handle.load()),
              .size = reserved,
              .kind = Kind::kPoolReserved,
              .device = pool.device,
              .flags = flags};
  for (const PoolId owner : {PoolId::kCudaAsync, pool.framework.load()}) {
    if (owner != PoolId::kNone) {
      event.pool = owner;
      observation.publish(event);
    }
  }
  pool.reserved = reserved;
  observation.changed_reserved();
}

}  // namespace

void refresh_cuda_pool(Observation& observation, CUmemoryPool pool, DeviceOrdinal device,
                       PoolId user) {
  CudaPools* all = pools.get();
  if (all == nullptr || pool == nullptr) {
    return;
  }
  const auto is_new_user = [&](const CudaPool& known) {
    return user != PoolId::kCudaAsync && known.framework != user;
  };
  CudaPool* known = all->find(pool);
  if (known != nullptr && !is_new_user(*known) &&
      reserved_by_pool(pool) == known->reserved.load()) {
    return;
  }
  const std::lock_guard hold(all->lock);
  known = all->find(pool);
  known = known != nullptr ? known : all->add(pool, device);
  if (known == nullptr) {
    observation.recording()->note(
        "More than 256 CUDA memory pools were in use at once. Reserved bytes leave out the rest.");
    return;
  }
  if (is_new_user(*known)) {
    known->framework = user;
  }
  publish(observation, *known, reserved_by_pool(pool).value_or(known->reserved));
}

bool any_cuda_pool_holds_memory() {
  CudaPools* all = pools.peek();
  return all != nullptr && std::ranges::any_of(all->in_use(), [](const CudaPool& pool) {
           return pool.reserved != 0;
         });
}

uint64_t idle_in_cuda_pools(DeviceOrdinal device) {
  if (!any_cuda_pool_holds_memory()) {
    return 0;
  }
  CudaPools& all = *pools.peek();
  const std::lock_guard hold(all.lock);
  uint64_t idle = 0;
  for (const CudaPool& pool : all.in_use()) {
    if (const uint64_t reserved = pool.reserved; reserved != 0 && pool.device == device) {
      idle += reserved - std::min(reserved, used_in_pool(pool.handle));
    }
  }
  return idle;
}

std::optional<DeviceOrdinal> device_of_cuda_pool(CUmemoryPool pool) {
  CudaPools* all = pools.peek();
  const CudaPool* known = all != nullptr && pool != nullptr ? all->find(pool) : nullptr;
  return known != nullptr ? std::optional(known->device) : std::nullopt;
}

void refresh_cuda_pools(Observation& observation) {
  if (observation.recording() == nullptr || !any_cuda_pool_holds_memory() || is_exiting()) {
    return;
  }
  CudaPools& all = *pools.peek();
  const std::lock_guard hold(all.lock);
  for (CudaPool& pool : all.in_use()) {
    const uint64_t before = pool.reserved;
    const uint64_t now = before != 0 ? reserved_by_pool(pool.handle).value_or(before) : 0;
    if (now != before) {
      publish(observation, pool, now);
    }
  }
}

void destroy_cuda_pool(Observation& observation, Call& call, CUmemoryPool pool) {
  CudaPools* all = pools.peek();
  CudaPool* known = all != nullptr && pool != nullptr ? all->find(pool) : nullptr;
  if (known == nullptr || observation.recording() == nullptr) {
    call.run();
    return;
  }
  const uint64_t reserved = known->reserved;
  {
    const std::lock_guard hold(all->lock);
    // CUDA keeps a destroyed pool until its last block is freed.
    publish(observation, *known, 0, used_in_pool(pool) != 0 ? flag::kDeferred : 0);
  }
  const bool destroyed = call.run();
  const std::lock_guard hold(all->lock);
  if (!destroyed) {
    publish(observation, *known, reserved);
  } else if (known->reserved == 0) {  // otherwise a new pool already has the same handle
    known->handle = nullptr;
  }
}

}  // namespace vramtap::interpose
