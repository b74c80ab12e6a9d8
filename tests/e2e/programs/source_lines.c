// Each allocation has a size of its own. Prints "BYTES FUNCTION LINE" for each of its frames in
// this file, outermost first.
#include "job.h"

#define AT(bytes, statement)                       \
  printf("%d %s %d\n", bytes, __func__, __LINE__); \
  statement

__attribute__((always_inline)) static inline void inlined_twice(int bytes) {
  AT(bytes, ALLOCATE_BYTES(bytes));
}

__attribute__((always_inline)) static inline void inlined(int bytes) {
  AT(bytes, inlined_twice(bytes));
}

__attribute__((noinline)) static void called(int bytes) {
  AT(bytes, ALLOCATE_BYTES(bytes));
  AT(bytes + 1, inlined(bytes + 1));
}

int main(void) {
  use_cuda();
  AT(1, ALLOCATE_BYTES(1));
  AT(2, inlined(2));
  AT(3, printf("%d %s %d\n", 4, __func__, __LINE__); called(3));
  return 0;
}
