#include "interpose/null_device/driver/pools.h"

#include "interpose/null_device/driver/device_memory.h"
#include "interpose/null_device/driver/graphs.h"
#include "interpose/null_device/driver/state.h"
#include "interpose/null_device/driver/streams.h"

namespace null_device {
namespace {

CUmemoryPool add_pool(int device) {
  const auto pool = std::make_shared<Pool>(device);
  pool->handle = state().pools.add(pool);
  return pool->handle;
}

Device& with_pools(int device) {
  Device& owner = state().devices[device];
  if (owner.default_pool == nullptr) {
    owner.default_pool = owner.current_pool = add_pool(device);
  }
  return owner;
}

bool is_reuse_policy(CUmemPool_attribute attribute) {
  return attribute == CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES ||
         attribute == CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC ||
         attribute == CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES;
}

}  // namespace

void trim_pools_to_thresholds() {
  state().pools.for_each([](Pool& pool) { pool.trim(pool.release_threshold); });
}

CUresult pool_create(CUmemoryPool* out, const CUmemPoolProps* properties) {
  if (properties != nullptr && properties->allocType == CU_MEM_ALLOCATION_TYPE_MANAGED) {
    CUmemoryPool handle = add_pool(kHost);
    state().pools.find(handle)->is_managed = true;
    return write_result(out, handle);
  }
  if (out == nullptr || properties == nullptr ||
      properties->allocType != CU_MEM_ALLOCATION_TYPE_PINNED) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const std::optional<int> device = device_of(properties->location);
  return device ? write_result(out, add_pool(*device)) : CUDA_ERROR_INVALID_VALUE;
}

CUresult pool_destroy(CUmemoryPool handle) {
  const auto pool = state().pools.find(handle);
  if (!pool) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  for (Device& device : state().devices) {
    if (device.default_pool == handle) {
      return CUDA_ERROR_INVALID_VALUE;
    }
    if (device.current_pool == handle) {
      device.current_pool = device.default_pool;
    }
  }
  pool->trim(0);
  pool->handle = nullptr;
  state().pools.erase(handle);
  return CUDA_SUCCESS;
}

CUresult pool_trim(CUmemoryPool handle, size_t keep) {
  const auto pool = state().pools.find(handle);
  if (!pool) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  pool->trim(keep);
  return CUDA_SUCCESS;
}

CUresult pool_get_attribute(CUmemoryPool handle, CUmemPool_attribute attribute, void* value) {
  const auto pool = state().pools.find(handle);
  if (!pool) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  auto* out = static_cast<uint64_t*>(value);
  switch (attribute) {
    case CU_MEMPOOL_ATTR_RELEASE_THRESHOLD:
      return write_result(out, pool->release_threshold);
    case CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT:
      return write_result(out, pool->reserved.bytes());
    case CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH:
      return write_result(out, pool->reserved_high);
    case CU_MEMPOOL_ATTR_USED_MEM_CURRENT:
      return write_result(out, pool->used);
    case CU_MEMPOOL_ATTR_USED_MEM_HIGH:
      return write_result(out, pool->used_high);
    default:
      return is_reuse_policy(attribute) ? write_result(static_cast<int*>(value), 1)
                                        : CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult pool_set_attribute(CUmemoryPool handle, CUmemPool_attribute attribute, void* value) {
  const auto pool = state().pools.find(handle);
  if (!pool || value == nullptr) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (is_reuse_policy(attribute)) {
    return CUDA_SUCCESS;
  }
  const uint64_t number = *static_cast<uint64_t*>(value);
  if (attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) {
    pool->release_threshold = number;
  } else if (attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH && number == 0) {
    pool->reserved_high = pool->reserved.bytes();
  } else if (attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH && number == 0) {
    pool->used_high = pool->used;
  } else {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return CUDA_SUCCESS;
}

CUresult device_default_pool(CUmemoryPool* out, CUdevice device) {
  return valid_device(device) ? write_result(out, with_pools(device).default_pool)
                              : CUDA_ERROR_INVALID_DEVICE;
}

CUresult device_get_pool(CUmemoryPool* out, CUdevice device) {
  return valid_device(device) ? write_result(out, with_pools(device).current_pool)
                              : CUDA_ERROR_INVALID_DEVICE;
}

CUresult device_set_pool(CUdevice device, CUmemoryPool handle) {
  const auto pool = state().pools.find(handle);
  if (!valid_device(device) || !pool || pool->device != device) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  with_pools(device).current_pool = handle;
  return CUDA_SUCCESS;
}

CUresult alloc_async(CUdeviceptr* out, size_t size, CUstream handle) {
  const auto [stream, status] = find_stream(handle);
  if (stream == nullptr) {
    return status;
  }
  const int device = state().contexts.find(stream->context)->device;
  return alloc_from_pool(out, size, with_pools(device).current_pool, handle);
}

CUresult alloc_from_pool(CUdeviceptr* out, size_t size, CUmemoryPool pool_handle, CUstream handle) {
  const auto [stream, status] = find_stream(handle);
  if (stream == nullptr) {
    return status;
  }
  const auto pool = state().pools.find(pool_handle);
  if (out == nullptr || !pool) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (size == 0) {
    return write_result(out, 0);
  }
  if (stream->capture) {
    return capture_alloc(*stream->capture, out, size);
  }
  const auto range = state().addresses.take(size);
  if (!range || !pool->make_room(size)) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  state().allocations.emplace(range->start(), Allocation{.kind = AllocationKind::kPooled,
                                                         .size = size,
                                                         .device = pool->device,
                                                         .addresses = range,
                                                         .use = PoolUse(pool, size)});
  return write_result(out, range->start());
}

CUresult free_async(CUdeviceptr address, CUstream handle) {
  const auto [stream, status] = find_stream(handle);
  if (stream == nullptr) {
    return status;
  }
  return stream->capture && address != 0 ? capture_free(*stream->capture, address)
                                         : memory_free(address);
}

}  // namespace null_device
