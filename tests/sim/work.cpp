// Kernels that have names and parameters, and copies that copy nothing.
#include "work.h"

#include <cuda.h>

#include <map>
#include <mutex>
#include <string>
#include <vector>

namespace sim {
namespace {

struct Kernel {
  std::string name = "kernel";
  std::vector<size_t> sizes;
  bool is_library_kernel = false;
};

// Any other handle is a function with no parameters.
Kernel& kernel_at(const void* handle) {
  static std::mutex mutex;
  static auto& all = *new std::map<const void*, Kernel>;
  const std::lock_guard hold(mutex);
  return all[handle];
}

CUresult tell_name(const char** out, const void* handle, bool as_library_kernel) {
  const Kernel& kernel = kernel_at(handle);
  *out = kernel.name.c_str();
  return kernel.is_library_kernel == as_library_kernel ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult tell_parameter(const void* handle, size_t index, size_t* size, bool as_library_kernel) {
  const Kernel& kernel = kernel_at(handle);
  if (kernel.is_library_kernel != as_library_kernel) {
    return CUDA_ERROR_INVALID_HANDLE;
  }
  if (index >= kernel.sizes.size()) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  *size = kernel.sizes[index];
  return CUDA_SUCCESS;
}

}  // namespace

extern "C" {

// Not CUDA's: says what the kernel with this handle is like.
void cuSimDescribeKernel(const void* handle, const char* name, const size_t* sizes, size_t count,
                         bool is_library_kernel) {
  kernel_at(handle) = {name, {sizes, sizes + count}, is_library_kernel};
}

// cuda.h makes most of these names macros, so each is given to the assembler.
#define EXPORT(symbol, ...)                        \
  CUresult sim_##symbol(__VA_ARGS__) asm(#symbol); \
  CUresult sim_##symbol(__VA_ARGS__)

EXPORT(cuFuncGetName, const char** out, void* handle) { return tell_name(out, handle, false); }
EXPORT(cuKernelGetName, const char** out, void* handle) { return tell_name(out, handle, true); }
EXPORT(cuFuncGetParamInfo, void* handle, size_t index, size_t* /*offset*/, size_t* size) {
  return tell_parameter(handle, index, size, false);
}
EXPORT(cuKernelGetParamInfo, void* handle, size_t index, size_t* /*offset*/, size_t* size) {
  return tell_parameter(handle, index, size, true);
}
EXPORT(cuMemcpyAsync) { return CUDA_SUCCESS; }
EXPORT(cuMemcpyAsync_ptsz) { return CUDA_SUCCESS; }
EXPORT(cuMemsetD8Async) { return CUDA_SUCCESS; }
EXPORT(cuMemsetD8Async_ptsz) { return CUDA_SUCCESS; }
EXPORT(cuMemcpyHtoD_v2) { return CUDA_SUCCESS; }
EXPORT(cuMemcpyDtoH_v2_ptds) { return CUDA_SUCCESS; }
EXPORT(cuMemcpy2D_v2) { return CUDA_SUCCESS; }
EXPORT(cuMemcpyBatchAsync_v2) { return CUDA_SUCCESS; }
EXPORT(cuTexObjectCreate) { return CUDA_SUCCESS; }

}  // extern "C"

void* copy_named(std::string_view name) {
  const auto succeed = +[] { return CUDA_SUCCESS; };
  return name == "cuMemcpyAsync" || name == "cuMemsetD8Async" ? reinterpret_cast<void*>(succeed)
                                                              : nullptr;
}

}  // namespace sim
