// Allocates BYTES in a function that the build names, with a frame whose size the build chooses.
#include "job.h"

__attribute__((noinline)) static int ALLOCATE(void) {
  volatile char frame[FRAME_BYTES] = {0};
  ALLOCATE_BYTES(BYTES);
  return BYTES + frame[0];
}

int run(void) { return ALLOCATE(); }
