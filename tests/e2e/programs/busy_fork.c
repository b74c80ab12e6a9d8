// Forks again and again while other threads allocate. Each child allocates 7 bytes.
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "job.h"

enum { kThreads = 3, kChildren = 8 };

static atomic_bool stop;
static atomic_long allocations;

static void* churn(void* unused) {
  use_cuda();
  while (!stop) {
    CUdeviceptr address = 0;
    CHECK(cuMemAlloc(&address, 100));
    CHECK(cuMemFree(address));
    ++allocations;
    usleep(20);
  }
  return unused;
}

int main(void) {
  use_cuda();
  pthread_t threads[kThreads];
  for (int index = 0; index < kThreads; ++index) {
    pthread_create(&threads[index], NULL, churn, NULL);
  }
  for (int index = 0; index < kChildren; ++index) {
    const pid_t child = fork();
    if (child == 0) {
      ALLOCATE_BYTES(7);
      (index % 2 == 0 ? exit : _exit)(0);
    }
    int status = -1;
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
  }
  stop = 1;
  for (int index = 0; index < kThreads; ++index) {
    pthread_join(threads[index], NULL);
  }
  printf("%d %d %ld\n", getpid(), kChildren, (long)allocations);
  return 0;
}
