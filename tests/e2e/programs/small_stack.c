// Allocates on a thread whose stack is the smallest that Python's threading module accepts.
#include <pthread.h>

#include "job.h"

static void* allocate(void* unused) {
  use_cuda();
  ALLOCATE_BYTES(1);
  return unused;
}

int main(void) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  REQUIRE(pthread_attr_setstacksize(&attributes, 32768) == 0);
  pthread_t thread;
  REQUIRE(pthread_create(&thread, &attributes, allocate, NULL) == 0);
  pthread_join(thread, NULL);
  return 0;
}
