// Plain, stream-ordered, pinned and shared memory.
#include <cuda_runtime_api.h>

#include <bit>
#include <map>
#include <mutex>

#include "interpose/null_device/facts.h"
#include "interpose/null_device/runtime/context.h"
#include "interpose/null_device/runtime/usage.h"

using namespace cudart;

namespace {

CUdeviceptr to_address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

// With this back end, PyTorch reports no blocks of its own.
std::mutex async_mutex;
auto& async_sizes = *new std::map<void*, size_t>;  // never destroyed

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
  const cudaError_t error = call_in_context(driver().cuMemAllocAsync, address, size, hStream);
  if (error == cudaSuccess) {
    null_device::note_unmodelled("fragmentation in cudaMallocAsync's pool",
                                 null_device::DryScope::kSegments);
    null_device::on_block_taken(size, 0);
    const std::lock_guard lock(async_mutex);
    async_sizes[*devPtr] = size;
  }
  return error;
}

cudaError_t cudaFreeAsync(void* devPtr, cudaStream_t hStream) {
  {
    const std::lock_guard lock(async_mutex);
    if (const auto block = async_sizes.extract(devPtr)) {
      null_device::on_block_freed(devPtr, block.mapped());
    }
  }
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

cudaError_t cudaMemPoolSetAccess(cudaMemPool_t /*memPool*/, const cudaMemAccessDesc* /*descList*/,
                                 size_t /*count*/) {
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** pHost, size_t size, unsigned flags) {
  return call_in_context(driver().cuMemHostAlloc, pHost, size, flags);
}

cudaError_t cudaMallocHost(void** ptr, size_t size) { return cudaHostAlloc(ptr, size, 0); }

cudaError_t cudaFreeHost(void* ptr) { return call_in_context(driver().cuMemFreeHost, ptr); }

cudaError_t cudaHostRegister(void* ptr, size_t size, unsigned flags) {
  return call_in_context(driver().cuMemHostRegister, ptr, size, flags);
}

cudaError_t cudaHostUnregister(void* ptr) {
  return call_in_context(driver().cuMemHostUnregister, ptr);
}

cudaError_t cudaHostGetDevicePointer(void** pDevice, void* pHost, unsigned flags) {
  auto* address = reinterpret_cast<CUdeviceptr*>(pDevice);
  return call_in_context(driver().cuMemHostGetDevicePointer, address, pHost, flags);
}

// Only the fields of CUDA 12 are written, which has a smaller struct.
cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* ptr) {
  CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                 CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                 CU_POINTER_ATTRIBUTE_DEVICE_POINTER};
  void* answers[] = {&attributes->type, &attributes->device, &attributes->devicePointer};
  const CUresult result =
      driver().cuPointerGetAttributes(std::size(asked), asked, answers, to_address(ptr));
  attributes->hostPointer =
      attributes->type == cudaMemoryTypeHost ? attributes->devicePointer : nullptr;
  return finish(result);
}

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t* handle, void* devPtr) {
  auto* exported = reinterpret_cast<CUipcMemHandle*>(handle);
  return call_in_context(driver().cuIpcGetMemHandle, exported, to_address(devPtr));
}

cudaError_t cudaIpcOpenMemHandle(void** devPtr, cudaIpcMemHandle_t handle, unsigned flags) {
  return call_in_context(driver().cuIpcOpenMemHandle, reinterpret_cast<CUdeviceptr*>(devPtr),
                         std::bit_cast<CUipcMemHandle>(handle), flags);
}

cudaError_t cudaIpcCloseMemHandle(void* devPtr) {
  return call_in_context(driver().cuIpcCloseMemHandle, to_address(devPtr));
}
