// Another preloaded tool that wraps cuMemAlloc.
#include <dlfcn.h>

#include "job.h"

CUresult cuMemAlloc_v2(CUdeviceptr* dptr, size_t bytesize) {
  dprintf(1, "interposed\n");
  return ((__typeof__(&cuMemAlloc_v2))dlsym(RTLD_NEXT, "cuMemAlloc_v2"))(dptr, bytesize);
}
