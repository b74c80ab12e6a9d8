// Questions about the devices and the driver. None of them creates a context.
#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>
#include <string_view>

#include "driver.h"
#include "errors.h"

using namespace cudart;

// CUDA 12's cudaDeviceProp, as far as the allocator reads it. CUDA 13 dropped members.
struct DeviceProperties12 {
  char name[256];
  std::array<std::byte, 32> identifiers;
  size_t totalGlobalMem;
  std::array<std::byte, 288> limits;
  int pciBusID;
  int pciDeviceID;
  int pciDomainID;
};
static_assert(offsetof(DeviceProperties12, totalGlobalMem) == 288);
static_assert(offsetof(DeviceProperties12, pciBusID) == 584);

namespace {

template <typename Properties>
cudaError_t describe(Properties& properties, int device) {
  const Driver& cuda = driver();
  properties = {};
  cuda.cuDeviceGetName(properties.name, sizeof properties.name, device);
  // At an OOM, PyTorch finds the device in NVML by its PCI address.
  cuda.cuDeviceGetAttribute(&properties.pciBusID, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, device);
  cuda.cuDeviceGetAttribute(&properties.pciDeviceID, CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID, device);
  cuda.cuDeviceGetAttribute(&properties.pciDomainID, CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID, device);
  return finish(cuda.cuDeviceTotalMem(&properties.totalGlobalMem, device));
}

// PyTorch asserts that it finds these, though the allocator never calls them, and the simulated
// driver's cuGetProcAddress does not know them.
bool is_needed_but_unused(std::string_view symbol) {
  return symbol == "cuMemsetD32Async" || symbol == "cuStreamWriteValue32";
}

CUresult not_supported() { return CUDA_ERROR_NOT_SUPPORTED; }

}  // namespace

cudaError_t cudaGetDeviceCount(int* count) { return finish(driver().cuDeviceGetCount(count)); }

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int device) {
  return describe(*prop, device);
}

extern "C" cudaError_t cudaGetDeviceProperties_v2(DeviceProperties12* prop, int device) {
  return describe(*prop, device);
}

cudaError_t cudaDriverGetVersion(int* driverVersion) {
  return finish(driver().cuDriverGetVersion(driverVersion));
}

// How PyTorch reaches the virtual memory calls from 2.8 on.
cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** funcPtr,
                                             unsigned int cudaVersion, unsigned long long flags,
                                             cudaDriverEntryPointQueryResult* driverStatus) {
  CUdriverProcAddressQueryResult status{};
  const CUresult result =
      driver().get_proc_address(symbol, funcPtr, static_cast<int>(cudaVersion), flags, &status);
  if (result == CUDA_SUCCESS && *funcPtr == nullptr && is_needed_but_unused(symbol)) {
    *funcPtr = reinterpret_cast<void*>(not_supported);
    status = CU_GET_PROC_ADDRESS_SUCCESS;
  }
  if (driverStatus != nullptr) {
    *driverStatus = static_cast<cudaDriverEntryPointQueryResult>(status);
  }
  return finish(result);
}

cudaError_t cudaGetDriverEntryPoint(const char* symbol, void** funcPtr, unsigned long long flags,
                                    cudaDriverEntryPointQueryResult* driverStatus) {
  return cudaGetDriverEntryPointByVersion(symbol, funcPtr, 12000, flags, driverStatus);
}
