// Defines which(), as the library after it does, and asks for the next one.
#include <dlfcn.h>
#include <stddef.h>

int second_is_linked(void);

int which(void) { return 1; }

int run(void) {
  int (*next)(void) = (int (*)(void))dlsym(RTLD_NEXT, "which");
  return next != NULL && second_is_linked() ? next() : 0;
}
