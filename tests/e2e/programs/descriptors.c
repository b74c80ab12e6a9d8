// Closes every descriptor above 2, opens files that take their numbers, and allocates from code
// that has not been unwound yet. A stock libunwind would use two of the files as its pipe.
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "job.h"

enum { kFiles = 16 };
static const char kText[] = "the job's own data";

static void allocate_in_handler(int number) { ALLOCATE_BYTES(number); }

static void* allocate_on_new_stack(void* unused) {
  use_cuda();
  ALLOCATE_BYTES(2);
  raise(SIGUSR1);
  return unused;
}

int main(void) {
  use_cuda();
  ALLOCATE_BYTES(1);
  printf("first free descriptor %d\n", dup(STDIN_FILENO));
  for (int number = 3; number < 1024; ++number) {
    close(number);
  }
  int files[kFiles];
  for (int index = 0; index < kFiles; ++index) {
    char name[32];
    snprintf(name, sizeof name, "file-%d", index);
    files[index] = open(name, O_RDWR | O_CREAT | O_TRUNC, 0600);
    REQUIRE(pwrite(files[index], kText, sizeof kText, 0) == sizeof kText);
  }

  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = allocate_in_handler}, NULL);
  pthread_t thread;
  pthread_create(&thread, NULL, allocate_on_new_stack, NULL);
  pthread_join(thread, NULL);
  ALLOCATE_BYTES(3);

  for (int index = 0; index < kFiles; ++index) {
    char text[2 * sizeof kText];
    const int untouched = lseek(files[index], 0, SEEK_CUR) == 0 &&
                          read(files[index], text, sizeof text) == sizeof kText &&
                          memcmp(text, kText, sizeof kText) == 0;
    printf("%d %s\n", files[index], untouched ? "untouched" : "changed");
  }
  return 0;
}
