// What nvcc's generated code calls, to register a library's kernels and to launch one.
#include "interpose/null_device/driver/address_space.h"
#include "interpose/null_device/libraries/imports.h"
#include "interpose/null_device/libraries/library.h"
#include "interpose/null_device/runtime/kernels.h"

namespace {

struct LaunchConfiguration {
  dim3 grid;
  dim3 block;
  size_t shared_bytes;
  cudaStream_t stream;
};
thread_local LaunchConfiguration pushed;

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier): these are the runtime's names.
extern "C" {

void* __cudaRegisterFatBinary() {
  null_device::refuse_unknown_imports();
  return null_device::new_handle();
}

void __cudaRegisterFatBinaryEnd() {}
void __cudaUnregisterFatBinary() {}
void __cudaRegisterFunction() {}
void __cudaRegisterVar() {}
char __cudaInitModule() { return 1; }

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes,
                                     cudaStream_t stream) {
  pushed = {grid, block, shared_bytes, stream};
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes,
                                       cudaStream_t* stream) {
  *grid = pushed.grid;
  *block = pushed.block;
  *shared_bytes = pushed.shared_bytes;
  *stream = pushed.stream;
  return cudaSuccess;
}

cudaError_t __cudaGetKernel(const void** kernel, const void* function) {
  *kernel = function;
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel() { return cudart::launch_nothing(); }

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier)

// A variable of a kernel has an address that no allocation will get.
cudaError_t cudaGetSymbolAddress(void** devPtr, const void* /*symbol*/) {
  *devPtr = reinterpret_cast<void*>(null_device::kFirstDeviceAddress);
  return cudaSuccess;
}

cudaError_t cudaMemcpyToSymbol(const void* /*symbol*/, const void* /*src*/, size_t /*count*/,
                               size_t /*offset*/, cudaMemcpyKind /*kind*/) {
  return cudaSuccess;
}

extern "C" cudaError_t cudaProfilerStart() { return cudaSuccess; }
extern "C" cudaError_t cudaProfilerStop() { return cudaSuccess; }
