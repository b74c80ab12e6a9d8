// The only code that may alter a call, and only under --limit or --spill. Each function runs
// between the hook and `real`, so the hook records the result that the job sees. entry_points.def
// says which function serves which entry point.
#pragma once

#include <cudaTypedefs.h>

#include "interpose/cuda/arrays.h"
#include "interpose/cuda/queries.h"
#include "interpose/policy/limit.h"
#include "interpose/policy/spill.h"
#include "interpose/process/settings.h"

namespace vramtap::interpose::policy {

inline bool is_on() { return settings().limit != 0 || settings().spills; }

// Looks up the driver functions that the policies call. It uses the loader.
void find_functions();

CUresult as_is(auto real, auto... arguments) { return real(arguments...); }

CUresult alloc(PFN_cuMemAlloc_v3020 real, CUdeviceptr* out, size_t size);
CUresult alloc_pitch(PFN_cuMemAllocPitch_v3020 real, CUdeviceptr* out, size_t* pitch, size_t width,
                     size_t height, unsigned element_size);
CUresult free(PFN_cuMemFree_v3020 real, CUdeviceptr address);
CUresult create(PFN_cuMemCreate_v10020 real, CUmemGenericAllocationHandle* out, size_t size,
                const CUmemAllocationProp* properties, unsigned long long flags);
CUresult release(PFN_cuMemRelease_v10020 real, CUmemGenericAllocationHandle handle);
CUresult info(PFN_cuMemGetInfo_v3020 real, size_t* free, size_t* total);
CUresult total(PFN_cuDeviceTotalMem_v3020 real, size_t* total, CUdevice device);

// For the kinds of memory that can be limited but cannot be spilled.
CUresult within_limit(DeviceOrdinal device, uint64_t bytes, bool from_pool, auto run) {
  const Grant grant(device, bytes, from_pool);
  const CUresult result = grant ? run() : CUDA_ERROR_OUT_OF_MEMORY;
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    warn_cannot_spill();
  }
  return result;
}

// kNoDevice for a pool in host memory.
DeviceOrdinal device_of(PFN_cuMemAllocFromPoolAsync_v11020 allocate, CUmemoryPool pool,
                        CUstream stream);

// `PerThread` is true for the _ptsz forms, where the null stream is the thread's own. The stream
// matters because a request during a capture only adds a node, and takes no memory.
template <bool PerThread>
CUstream explicit_stream(CUstream stream) {
  return stream == nullptr && PerThread ? CU_STREAM_PER_THREAD : stream;
}

template <bool PerThread>
CUresult alloc_async(auto real, CUdeviceptr* out, size_t size, CUstream stream) {
  const bool is_node = is_capturing(explicit_stream<PerThread>(stream));
  return within_limit(is_node ? kNoDevice : current_device(), size, true,
                      [&] { return real(out, size, stream); });
}

template <bool PerThread>
CUresult alloc_async(auto real, CUdeviceptr* out, size_t size, CUmemoryPool pool, CUstream stream) {
  const CUstream named = explicit_stream<PerThread>(stream);
  return within_limit(is_capturing(named) ? kNoDevice : device_of(real, pool, named), size, true,
                      [&] { return real(out, size, pool, stream); });
}

template <bool PerThread>
CUresult free_async(auto real, CUdeviceptr address, CUstream stream) {
  const CUstream named = explicit_stream<PerThread>(stream);
  CUresult result = CUDA_SUCCESS;
  return !is_capturing(named) && free_spilled(address, result, named) ? result
                                                                      : real(address, stream);
}

CUresult array(auto real, auto* out, const auto* shape, auto... levels) {
  return within_limit(current_device(), shape != nullptr ? bytes_of_array(*shape, levels...) : 0,
                      false, [&] { return real(out, shape, levels...); });
}

}  // namespace vramtap::interpose::policy
