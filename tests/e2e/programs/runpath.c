// Opens a sibling that only this library's own RUNPATH can find.
#include <dlfcn.h>
#include <stddef.h>

int run(void) { return dlopen("libnext_second.so", RTLD_NOW) != NULL; }
