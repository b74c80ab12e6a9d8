// Allocates under frames that are hard to unwind, each time with a new size. Prints what glibc's
// backtrace() sees there: "CASE BYTES FILE ADDRESS FILE ADDRESS...", innermost first.
#include <alloca.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <ucontext.h>

#include "job.h"

#define FRAME __attribute__((noinline)) static

enum { kMostFrames = 128, kStackBytes = 256 * 1024 };

// Volatile, since signal handlers use them.
static const char* volatile current_case;
static volatile int bytes;
static volatile size_t variable_size = 1000;

// Keeps a local variable alive.
static void keep(void* address) { __asm__ volatile("" : : "r"(address) : "memory"); }

FRAME void allocate(void) {
  void* frames[kMostFrames];
  const int count = backtrace(frames, kMostFrames);
  ALLOCATE_BYTES(++bytes);
  printf("%s %d", current_case, bytes);
  for (int index = 1; index < count; ++index) {
    Dl_info place;
    struct link_map* module = NULL;
    REQUIRE(dladdr1(frames[index], &place, (void**)&module, RTLD_DL_LINKMAP));
    printf(" %s %lu", basename(place.dli_fname), (ElfW(Addr))frames[index] - module->l_addr);
  }
  printf("\n");
}

FRAME void with_alloca(void) {
  keep(alloca(variable_size));
  allocate();
}

FRAME void over_aligned(void) {
  _Alignas(256) char local[256];
  keep(local);
  allocate();
}

// GCC finds the caller of such a frame through a pointer that it saves inside it.
FRAME void over_aligned_with_alloca(void) {
  _Alignas(256) char local[256];
  keep(local);
  keep(alloca(variable_size));
  with_alloca();
}

FRAME void huge_frame(void) {
  char local[1 << 20];
  keep(local);
  allocate();
}

FRAME void recurse(int depth) { depth == 0 ? allocate() : recurse(depth - 1); }

FRAME void recursion(void) { recurse(30); }

FRAME int compare(const void* left, const void* right) {
  allocate();
  return left < right;
}

FRAME void callback_from_libc(void) {
  int pair[] = {1, 2};
  qsort(pair, 2, sizeof pair[0], compare);
}

FRAME void handle(int number __attribute__((unused))) { with_alloca(); }

FRAME void raise_with(int flags) {
  const struct sigaction action = {.sa_handler = handle, .sa_flags = flags};
  sigaction(SIGUSR1, &action, NULL);
  raise(SIGUSR1);
}

FRAME void signal_handler(void) { raise_with(0); }

FRAME void signal_stack(void) {
  static char stack[kStackBytes];
  sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
  raise_with(SA_ONSTACK);
}

FRAME void fibre(void) {
  static char stack[kStackBytes];
  ucontext_t caller;
  ucontext_t callee;
  getcontext(&callee);
  callee.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
  callee.uc_link = &caller;
  makecontext(&callee, over_aligned, 0);
  swapcontext(&caller, &callee);
}

FRAME void* start_thread(void* unused) {
  use_cuda();
  with_alloca();
  return unused;
}

FRAME void thread(void) {
  pthread_t other;
  pthread_create(&other, NULL, start_thread, NULL);
  pthread_join(other, NULL);
}

#define RUN(function) (current_case = #function, function())

FRAME void run_all(void) {
  RUN(with_alloca);
  RUN(over_aligned);
  RUN(over_aligned_with_alloca);
  RUN(huge_frame);
  RUN(recursion);
  RUN(callback_from_libc);
  RUN(signal_handler);
  RUN(signal_stack);
  RUN(fibre);
  RUN(thread);
}

int main(void) {
  use_cuda();
  run_all();
  return 0;
}
