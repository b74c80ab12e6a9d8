// A front for two back ends, as WSL's libcuda and cuDNN 9 are: each function looks up its own name.
#include <dlfcn.h>

#include "job.h"

CUresult cuMemAlloc_v2(CUdeviceptr* dptr, size_t bytesize) {
  void* function = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuMemAlloc_v2");
  return ((__typeof__(&cuMemAlloc_v2))function)(dptr, bytesize);
}

int cudnnWhich(const char* back_end) {
  void* function = dlsym(dlopen(back_end, RTLD_NOW), "cudnnWhich");
  return ((__typeof__(&cudnnWhich))function)(back_end);
}
