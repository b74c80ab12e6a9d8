// Questions about the devices and the driver.
#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>
#include <cstring>

#include "interpose/null_device/runtime/context.h"

using namespace cudart;

namespace {

// A member of cudaDeviceProp. CUDA 13 dropped some, so the others moved.
struct Property {
  size_t offset_in_12;
  size_t offset_in_13;
  size_t bytes;
  CUdevice_attribute attribute;
};
#define PROPERTY(member, offset_in_12, attribute)                                   \
  {offset_in_12, offsetof(cudaDeviceProp, member), sizeof(cudaDeviceProp{}.member), \
   CU_DEVICE_ATTRIBUTE_##attribute}
constexpr Property kProperties[] = {
    PROPERTY(sharedMemPerBlock, 296, MAX_SHARED_MEMORY_PER_BLOCK),
    PROPERTY(regsPerBlock, 304, MAX_REGISTERS_PER_BLOCK),
    PROPERTY(warpSize, 308, WARP_SIZE),
    PROPERTY(memPitch, 312, MAX_PITCH),
    PROPERTY(maxThreadsPerBlock, 320, MAX_THREADS_PER_BLOCK),
    PROPERTY(maxThreadsDim[0], 324, MAX_BLOCK_DIM_X),
    PROPERTY(maxThreadsDim[1], 328, MAX_BLOCK_DIM_Y),
    PROPERTY(maxThreadsDim[2], 332, MAX_BLOCK_DIM_Z),
    PROPERTY(maxGridSize[0], 336, MAX_GRID_DIM_X),
    PROPERTY(maxGridSize[1], 340, MAX_GRID_DIM_Y),
    PROPERTY(maxGridSize[2], 344, MAX_GRID_DIM_Z),
    PROPERTY(totalConstMem, 352, TOTAL_CONSTANT_MEMORY),
    PROPERTY(major, 360, COMPUTE_CAPABILITY_MAJOR),
    PROPERTY(minor, 364, COMPUTE_CAPABILITY_MINOR),
    PROPERTY(textureAlignment, 368, TEXTURE_ALIGNMENT),
    PROPERTY(multiProcessorCount, 388, MULTIPROCESSOR_COUNT),
    PROPERTY(canMapHostMemory, 400, CAN_MAP_HOST_MEMORY),
    PROPERTY(concurrentKernels, 576, CONCURRENT_KERNELS),
    // At an OOM, PyTorch finds the device in NVML by its PCI address.
    PROPERTY(pciBusID, 584, PCI_BUS_ID),
    PROPERTY(unifiedAddressing, 604, UNIFIED_ADDRESSING),
    PROPERTY(memoryBusWidth, 612, GLOBAL_MEMORY_BUS_WIDTH),
    PROPERTY(l2CacheSize, 616, L2_CACHE_SIZE),
    PROPERTY(maxThreadsPerMultiProcessor, 624, MAX_THREADS_PER_MULTIPROCESSOR),
    PROPERTY(streamPrioritiesSupported, 628, STREAM_PRIORITIES_SUPPORTED),
    PROPERTY(sharedMemPerMultiprocessor, 640, MAX_SHARED_MEMORY_PER_MULTIPROCESSOR),
    PROPERTY(regsPerMultiprocessor, 648, MAX_REGISTERS_PER_MULTIPROCESSOR),
    PROPERTY(managedMemory, 652, MANAGED_MEMORY),
    PROPERTY(cooperativeLaunch, 688, COOPERATIVE_LAUNCH),
    PROPERTY(sharedMemPerBlockOptin, 696, MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
    PROPERTY(maxBlocksPerMultiProcessor, 712, MAX_BLOCKS_PER_MULTIPROCESSOR),
    PROPERTY(reservedSharedMemPerBlock, 720, RESERVED_SHARED_MEMORY_PER_BLOCK),
    PROPERTY(memoryPoolsSupported, 744, MEMORY_POOLS_SUPPORTED),
    PROPERTY(clusterLaunch, 772, CLUSTER_LAUNCH),
};
#undef PROPERTY
constexpr size_t kPropertyBytesIn12 = 1032;

// The name, the UUID and the size are at the same places in both versions.
cudaError_t describe(cudaDeviceProp* out, size_t bytes, size_t Property::* offset, int device) {
  const Driver& cuda = driver();
  std::memset(out, 0, bytes);
  for (const Property& property : kProperties) {
    int value = 0;
    cuda.cuDeviceGetAttribute(&value, property.attribute, device);
    const int64_t wide = value;
    std::memcpy(reinterpret_cast<std::byte*>(out) + property.*offset, &wide, property.bytes);
  }
  cuda.cuDeviceGetName(out->name, sizeof out->name, device);
  cuda.cuDeviceGetUuid(&out->uuid, device);
  return finish(cuda.cuDeviceTotalMem(&out->totalGlobalMem, device));
}

}  // namespace

cudaError_t cudaGetDeviceCount(int* count) { return finish(driver().cuDeviceGetCount(count)); }

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int device) {
  return describe(prop, sizeof *prop, &Property::offset_in_13, device);
}

extern "C" cudaError_t cudaGetDeviceProperties_v2(cudaDeviceProp* prop, int device) {
  return describe(prop, kPropertyBytesIn12, &Property::offset_in_12, device);
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attr, int device) {
  return finish(
      driver().cuDeviceGetAttribute(value, static_cast<CUdevice_attribute>(attr), device));
}

cudaError_t cudaDeviceGetPCIBusId(char* pciBusId, int len, int device) {
  return finish(driver().cuDeviceGetPCIBusId(pciBusId, len, device));
}

cudaError_t cudaDeviceCanAccessPeer(int* canAccessPeer, int device, int peerDevice) {
  *canAccessPeer = device != peerDevice ? 1 : 0;
  return cudaSuccess;
}

cudaError_t cudaDeviceEnablePeerAccess(int /*peerDevice*/, unsigned /*flags*/) {
  return cudaSuccess;
}

cudaError_t cudaDeviceGetLimit(size_t* pValue, cudaLimit limit) {
  return call_in_context(driver().cuCtxGetLimit, pValue, static_cast<CUlimit>(limit));
}

cudaError_t cudaDeviceSetLimit(cudaLimit limit, size_t value) {
  return call_in_context(driver().cuCtxSetLimit, static_cast<CUlimit>(limit), value);
}

cudaError_t cudaDriverGetVersion(int* driverVersion) {
  return finish(driver().cuDriverGetVersion(driverVersion));
}

// How PyTorch reaches the driver from 2.8 on.
cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** funcPtr,
                                             unsigned int cudaVersion, unsigned long long flags,
                                             cudaDriverEntryPointQueryResult* driverStatus) {
  auto* status = reinterpret_cast<CUdriverProcAddressQueryResult*>(driverStatus);
  return finish(
      driver().get_proc_address(symbol, funcPtr, static_cast<int>(cudaVersion), flags, status));
}

extern "C" cudaError_t cudaGetDriverEntryPoint(const char* symbol, void** funcPtr,
                                               unsigned long long flags,
                                               cudaDriverEntryPointQueryResult* driverStatus) {
  return cudaGetDriverEntryPointByVersion(symbol, funcPtr, 12000, flags, driverStatus);
}
