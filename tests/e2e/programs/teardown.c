// Calls the driver from a thread's destructor, an exit handler and a program's destructor, and
// from a thread that is still running at exit. Ends with status 7.
#include <pthread.h>
#include <unistd.h>

#include "job.h"

static pthread_key_t key;

static void allocate_and_free(void) {
  CUdeviceptr address = 0;
  CHECK(cuMemAlloc(&address, 1));
  CHECK(cuMemFree(address));
}

static void at_thread_end(void* value __attribute__((unused))) { allocate_and_free(); }

__attribute__((destructor)) static void at_program_end(void) { allocate_and_free(); }

static void* end_at_once(void* unused) {
  use_cuda();
  pthread_setspecific(key, &key);
  return unused;
}

static void* never_end(void* unused) {
  use_cuda();
  for (;;) {
    allocate_and_free();
    usleep(20);
  }
  return unused;
}

int main(void) {
  atexit(allocate_and_free);
  use_cuda();
  ALLOCATE_BYTES(1000);
  pthread_key_create(&key, at_thread_end);
  pthread_t thread;
  pthread_create(&thread, NULL, never_end, NULL);
  pthread_create(&thread, NULL, end_at_once, NULL);
  pthread_join(thread, NULL);
  return 7;
}
