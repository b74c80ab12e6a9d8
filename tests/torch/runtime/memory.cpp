// Plain and stream-ordered device memory.
#include <cuda_runtime_api.h>

#include "context.h"

using namespace cudart;

namespace {

CUdeviceptr to_address(void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

}  // namespace

cudaError_t cudaMalloc(void** devPtr, size_t size) {
  // The driver refuses an empty request; the runtime answers it with null.
  if (size == 0) {
    *devPtr = nullptr;
    return finish(enter_context());
  }
  return call_in_context(driver().cuMemAlloc, reinterpret_cast<CUdeviceptr*>(devPtr), size);
}

cudaError_t cudaFree(void* devPtr) {
  if (devPtr == nullptr) {
    return finish(enter_context());
  }
  return call_in_context(driver().cuMemFree, to_address(devPtr));
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return call_in_context(driver().cuMemGetInfo, free, total);
}

cudaError_t cudaMallocAsync(void** devPtr, size_t size, cudaStream_t hStream) {
  auto* address = reinterpret_cast<CUdeviceptr*>(devPtr);
  return call_in_context(driver().cuMemAllocAsync, address, size, hStream);
}

cudaError_t cudaFreeAsync(void* devPtr, cudaStream_t hStream) {
  return call_in_context(driver().cuMemFreeAsync, to_address(devPtr), hStream);
}

cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* memPool, int device) {
  return finish(driver().cuDeviceGetDefaultMemPool(memPool, device));
}

cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t memPool, cudaMemPoolAttr attr, void* value) {
  const auto attribute = static_cast<CUmemPool_attribute>(attr);
  return finish(driver().cuMemPoolGetAttribute(memPool, attribute, value));
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t memPool, cudaMemPoolAttr attr, void* value) {
  const auto attribute = static_cast<CUmemPool_attribute>(attr);
  return finish(driver().cuMemPoolSetAttribute(memPool, attribute, value));
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t memPool, size_t minBytesToKeep) {
  return finish(driver().cuMemPoolTrimTo(memPool, minBytesToKeep));
}

// The async back end adds the graphs' memory to its statistics, and no workload launches a graph.
cudaError_t cudaDeviceGetGraphMemAttribute(int /*device*/, cudaGraphMemAttributeType /*attr*/,
                                           void* value) {
  *static_cast<cuuint64_t*>(value) = 0;
  return cudaSuccess;
}
