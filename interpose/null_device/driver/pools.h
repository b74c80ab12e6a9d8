// Pools, and stream-ordered allocation from them.
#pragma once

#include <cuda.h>

namespace null_device {

// Every synchronisation calls this.
void trim_pools_to_thresholds();

// Entry points.
CUresult pool_create(CUmemoryPool* out, const CUmemPoolProps* properties);
CUresult pool_destroy(CUmemoryPool handle);
CUresult pool_trim(CUmemoryPool handle, size_t keep);
CUresult pool_get_attribute(CUmemoryPool handle, CUmemPool_attribute attribute, void* value);
CUresult pool_set_attribute(CUmemoryPool handle, CUmemPool_attribute attribute, void* value);
CUresult device_default_pool(CUmemoryPool* out, CUdevice device);
CUresult device_get_pool(CUmemoryPool* out, CUdevice device);
CUresult device_set_pool(CUdevice device, CUmemoryPool handle);
CUresult alloc_async(CUdeviceptr* out, size_t size, CUstream handle);
CUresult alloc_from_pool(CUdeviceptr* out, size_t size, CUmemoryPool pool_handle, CUstream handle);
CUresult free_async(CUdeviceptr address, CUstream handle);

}  // namespace null_device
