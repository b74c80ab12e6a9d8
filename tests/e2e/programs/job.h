// What every test program needs from the driver.
#pragma once

#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>

static inline void require(int holds, const char* what) {
  if (!holds) {
    fprintf(stderr, "failed: %s\n", what);
    abort();
  }
}

#define REQUIRE(condition) require((condition) != 0, #condition)
#define CHECK(call) require((call) == CUDA_SUCCESS, #call)

// Makes the first device's context current on this thread.
static inline void use_cuda(void) {
  CUcontext context = NULL;
  CHECK(cuInit(0));
  CHECK(cuDevicePrimaryCtxRetain(&context, 0));
  CHECK(cuCtxSetCurrent(context));
}

// A macro, so that the caller's frame is the innermost.
#define ALLOCATE_BYTES(bytes) CHECK(cuMemAlloc(&(CUdeviceptr){0}, bytes))
