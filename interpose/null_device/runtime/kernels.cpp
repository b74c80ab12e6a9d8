// Kernels are accepted, and never run.
#include "interpose/null_device/runtime/kernels.h"

#include "interpose/null_device/runtime/context.h"

using namespace cudart;

cudaError_t cudart::launch_nothing() {
  return call_in_context(driver().cuLaunchKernelEx, nullptr, nullptr, nullptr, nullptr);
}

cudaError_t cudaLaunchKernel(const void* /*func*/, dim3 /*gridDim*/, dim3 /*blockDim*/,
                             void** /*args*/, size_t /*sharedMem*/, cudaStream_t /*stream*/) {
  return launch_nothing();
}

cudaError_t cudaLaunchCooperativeKernel(const void* /*func*/, dim3 /*gridDim*/, dim3 /*blockDim*/,
                                        void** /*args*/, size_t /*sharedMem*/,
                                        cudaStream_t /*stream*/) {
  return launch_nothing();
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* /*config*/, const void* /*func*/,
                                void** /*args*/) {
  return launch_nothing();
}

cudaError_t cudaLaunchHostFunc(cudaStream_t /*stream*/, cudaHostFn_t fn, void* userData) {
  fn(userData);
  return cudaSuccess;
}

cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback,
                                  void* userData, unsigned /*flags*/) {
  callback(stream, cudaSuccess, userData);
  return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attr, const void* /*func*/) {
  const auto ask = [](CUfunction_attribute attribute) {
    int value = 0;
    driver().cuKernelGetAttribute(&value, attribute, nullptr, 0);
    return value;
  };
  *attr = {};  // it has the same size in CUDA 12 and 13
  attr->maxThreadsPerBlock = ask(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  attr->maxDynamicSharedSizeBytes = ask(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  attr->numRegs = ask(CU_FUNC_ATTRIBUTE_NUM_REGS);
  attr->ptxVersion = attr->binaryVersion = ask(CU_FUNC_ATTRIBUTE_BINARY_VERSION);
  return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void* /*func*/, cudaFuncAttribute /*attr*/, int /*value*/) {
  return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* numBlocks, const void* /*func*/,
                                                          int blockSize, size_t dynamicSMemSize) {
  return finish(driver().cuOccupancyMaxActiveBlocksPerMultiprocessor(numBlocks, nullptr, blockSize,
                                                                     dynamicSMemSize));
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* numBlocks, const void* func,
                                                                   int blockSize,
                                                                   size_t dynamicSMemSize,
                                                                   unsigned /*flags*/) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessor(numBlocks, func, blockSize, dynamicSMemSize);
}
