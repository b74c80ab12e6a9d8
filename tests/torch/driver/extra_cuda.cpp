// PyTorch 2.6 asserts that dlsym finds these in the driver. The allocator never calls them.
#include <cuda.h>

// cuda.h maps this name to a later form, but PyTorch asks for it as it is written.
#undef cuStreamWriteValue32

extern "C" {

[[gnu::weak]] CUresult cuStreamWriteValue32() { return CUDA_ERROR_NOT_SUPPORTED; }

[[gnu::weak]] CUresult cuMemsetD32Async(CUdeviceptr /*dstDevice*/, unsigned /*ui*/, size_t /*N*/,
                                        CUstream /*hStream*/) {
  return CUDA_ERROR_NOT_SUPPORTED;
}
}
