// Makes each kind of driver call with errno set and a loader error waiting to be read, and prints
// what became of both: "CALL STATUS errno NUMBER dlerror kept|lost".
#include <dlfcn.h>
#include <errno.h>

#include "job.h"

static void prepare(void) {
  REQUIRE(dlopen("libnot-there.so", RTLD_NOW) == NULL);
  errno = EDOM;
}

static void show(const char* name, CUresult status) {
  const int number = errno;
  printf("%s %d errno %d dlerror %s\n", name, status, number, dlerror() != NULL ? "kept" : "lost");
}

#define SHOW(name, call) (prepare(), show(name, call))

int main(void) {
  printf("main 0 errno %d dlerror %s\n", errno, dlerror() != NULL ? "set" : "clear");
  CUcontext context = NULL;
  CUdeviceptr address = 0;
  void* function = NULL;
  SHOW("lookup", cuGetProcAddress("cuMemAlloc", &function, 12000, 0, NULL));
  SHOW("init", cuInit(0));
  SHOW("context", cuDevicePrimaryCtxRetain(&context, 0));
  CHECK(cuCtxSetCurrent(context));
  SHOW("alloc", cuMemAlloc(&address, 1));
  SHOW("free", cuMemFree(address));
  SHOW("free-again", cuMemFree(address));
  SHOW("too-much", cuMemAlloc(&address, (size_t)1 << 40));
  SHOW("alloc-async", cuMemAllocAsync(&address, 1, NULL));
  SHOW("free-async", cuMemFreeAsync(address, NULL));
  SHOW("sync", cuCtxSynchronize());
  SHOW("release", cuDevicePrimaryCtxRelease(0));
  return 0;
}
