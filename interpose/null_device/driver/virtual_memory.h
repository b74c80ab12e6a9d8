// Address reservations, and the reference-counted memory that is mapped into them.
#pragma once

#include <cuda.h>

namespace null_device {

CUresult address_reserve(CUdeviceptr* out, size_t size, size_t alignment, CUdeviceptr hint,
                         unsigned long long flags);
CUresult address_free(CUdeviceptr start, size_t size);
CUresult allocation_granularity(size_t* out, const CUmemAllocationProp* properties,
                                CUmemAllocationGranularity_flags option);
CUresult physical_create(CUmemGenericAllocationHandle* out, size_t size,
                         const CUmemAllocationProp* properties, unsigned long long flags);
CUresult physical_release(CUmemGenericAllocationHandle handle);
CUresult physical_retain(CUmemGenericAllocationHandle* out, void* address);
CUresult physical_properties(CUmemAllocationProp* out, CUmemGenericAllocationHandle handle);
CUresult map(CUdeviceptr start, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
             unsigned long long flags);
CUresult unmap(CUdeviceptr start, size_t size);
CUresult set_access(CUdeviceptr start, size_t size, const CUmemAccessDesc* access, size_t count);

}  // namespace null_device
