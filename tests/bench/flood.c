// flood EVENTS steady|ragged|varied|leaky: reports blocks as PyTorch's allocator does, as fast as
// it can. The peak comes first. It then prints the seconds that it took, and waits for the end of
// its stdin. A leaky one keeps 16 GiB over its second half, and then dies of an OOM.

#include <stdint.h>
#include <string.h>
#include <time.h>

#include "job.h"

enum { kBlocks = 1000, kLayerBlocks = 50 };

void report(uintptr_t address, int64_t change, size_t allocated, size_t reserved,
            uint16_t device) __asm__("_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE");
static const uintptr_t kBase = (uintptr_t)1 << 40;

// Each depth is another stack.
__attribute__((noinline)) static void at_depth(int depth, uintptr_t address, int64_t change) {
  if (depth > 0) {
    at_depth(depth - 1, address, change);
  } else {
    report(address, change, 0, 0, 1);
  }
}

// Each path, of 14 bits, is another stack.
__attribute__((noinline)) static void on_path(int path, uintptr_t address, int64_t change) {
  static volatile int turns;  // keeps the two calls apart
  if (path == 1) {
    report(address, change, 0, 0, 1);
  } else if (path % 2 == 0) {
    on_path(path / 2, address, change);
    ++turns;
  } else {
    on_path(path / 2, address, change);
    --turns;
  }
}

__attribute__((noinline)) static void early_peak(void) {
  at_depth(0, kBase / 2, (int64_t)4 << 30);
  at_depth(0, kBase / 2, -((int64_t)4 << 30));
}

enum { kLeaks = 2048 };

// The `number`th from 0.
__attribute__((noinline)) static void leak(long number) {
  at_depth(0, 2 * kBase + ((uintptr_t)number << 23), 8 << 20);
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int main(int count, char** arguments) {
  REQUIRE(count == 3);
  const long steps = strtol(arguments[1], NULL, 10) / (2L * kBlocks);
  const int is_leaky = strcmp(arguments[2], "leaky") == 0;
  const int is_ragged = strcmp(arguments[2], "steady") != 0;
  const int is_varied = strcmp(arguments[2], "varied") == 0;
  use_cuda();
  const double start = now();
  early_peak();
  static int64_t sizes[kBlocks];
  uint64_t random = 1;
  for (long step = 0, leaks = 0; step < steps; ++step) {
    for (; is_leaky && leaks * (steps / 2) < (step + 1 - steps / 2) * kLeaks; ++leaks) {
      leak(leaks);
    }
    for (int block = 0; block < kBlocks; ++block) {
      random = random * 6364136223846793005U + 1;
      sizes[block] =
          512 * (1 + (is_ragged ? (int64_t)(random >> 53) : block % kLayerBlocks * INT64_C(40)));
      const uintptr_t address = kBase + ((uintptr_t)block << 21);
      if (is_varied) {
        on_path(1 << 14 | (int)(random >> 30 & 0x3fff), address, sizes[block]);
      } else {
        at_depth(block % kLayerBlocks, address, sizes[block]);
      }
    }
    for (int block = kBlocks - 1; block >= 0; --block) {
      at_depth(block % 8, kBase + ((uintptr_t)block << 21), -sizes[block]);
    }
  }
  printf("%f\n", now() - start);
  fflush(stdout);
  while (getchar() != EOF) {
  }
  CUdeviceptr refused = 0;
  return is_leaky && cuMemAlloc(&refused, (size_t)65 << 30) != CUDA_SUCCESS;
}
