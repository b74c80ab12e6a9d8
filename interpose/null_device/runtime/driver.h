// This runtime's way to the driver. It is the real runtime's, since that is the way that
// vramtap has to intercept: dlopen, dlsym of cuGetProcAddress_v2, then each entry point by name and
// version. Nothing here links to libcuda.
#pragma once

#include <cuda.h>

namespace cudart {

// Each version selects the form that cuda.h 13 declares under that name.
#define CUDART_DRIVER_ENTRY_POINTS(X)                  \
  X(cuInit, 2000)                                      \
  X(cuDriverGetVersion, 2020)                          \
  X(cuGetErrorName, 6000)                              \
  X(cuGetErrorString, 6000)                            \
  X(cuDeviceGetCount, 2000)                            \
  X(cuDeviceGetName, 2000)                             \
  X(cuDeviceGetAttribute, 2000)                        \
  X(cuDeviceTotalMem, 3020)                            \
  X(cuDevicePrimaryCtxRetain, 7000)                    \
  X(cuDevicePrimaryCtxRelease, 11000)                  \
  X(cuCtxSetCurrent, 4000)                             \
  X(cuCtxSynchronize, 2000)                            \
  X(cuMemAlloc, 3020)                                  \
  X(cuMemFree, 3020)                                   \
  X(cuMemGetInfo, 3020)                                \
  X(cuMemAllocAsync, 11020)                            \
  X(cuMemFreeAsync, 11020)                             \
  X(cuDeviceGetDefaultMemPool, 11020)                  \
  X(cuMemPoolGetAttribute, 11020)                      \
  X(cuMemPoolSetAttribute, 11020)                      \
  X(cuMemPoolTrimTo, 11020)                            \
  X(cuStreamCreateWithPriority, 5050)                  \
  X(cuStreamSynchronize, 2000)                         \
  X(cuEventCreate, 2000)                               \
  X(cuEventDestroy, 4000)                              \
  X(cuEventRecord, 2000)                               \
  X(cuEventSynchronize, 2000)                          \
  X(cuDeviceGetUuid, 11040)                            \
  X(cuDeviceGetPCIBusId, 4010)                         \
  X(cuCtxGetLimit, 3010)                               \
  X(cuCtxSetLimit, 3010)                               \
  X(cuMemHostAlloc, 2020)                              \
  X(cuMemFreeHost, 2000)                               \
  X(cuMemHostRegister, 6050)                           \
  X(cuMemHostUnregister, 4000)                         \
  X(cuMemHostGetDevicePointer, 3020)                   \
  X(cuPointerGetAttributes, 7000)                      \
  X(cuIpcGetMemHandle, 4010)                           \
  X(cuIpcOpenMemHandle, 11000)                         \
  X(cuIpcCloseMemHandle, 4010)                         \
  X(cuStreamDestroy, 4000)                             \
  X(cuStreamBeginCapture, 10010)                       \
  X(cuStreamEndCapture, 10000)                         \
  X(cuGraphInstantiateWithFlags, 11040)                \
  X(cuGraphLaunch, 10000)                              \
  X(cuGraphExecDestroy, 10000)                         \
  X(cuGraphDestroy, 10000)                             \
  X(cuDeviceGetGraphMemAttribute, 11040)               \
  X(cuKernelGetAttribute, 12000)                       \
  X(cuOccupancyMaxActiveBlocksPerMultiprocessor, 6050) \
  X(cuLaunchKernelEx, 11060)

struct Driver {
  decltype(&::cuGetProcAddress) get_proc_address;
  CUresult (*add_overhead)(size_t bytes);
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a declarator.
#define CUDART_MEMBER(name, version) decltype(&::name) name;
  CUDART_DRIVER_ENTRY_POINTS(CUDART_MEMBER)
#undef CUDART_MEMBER
};

// Loads and initialises the driver at the first call.
const Driver& driver();

// Ends the process. For faults of the null device, which PyTorch must not take for CUDA errors.
[[noreturn]] void give_up(const char* problem, const char* subject);

}  // namespace cudart
