// plugin_host [--deep] LIBRARY...: loads each library, calls its run() and unloads it again. Prints
// what run() returned and where the library was.
#include <dlfcn.h>
#include <string.h>

#include "job.h"

__attribute__((noinline)) static void host_plugin(const char* path, int flags) {
  void* library = dlopen(path, flags);
  require(library != NULL, path);
  int (*run)(void) = (int (*)(void))dlsym(library, "run");
  Dl_info place;
  REQUIRE(dladdr((void*)run, &place));
  printf("%d %p\n", run(), place.dli_fbase);
  dlclose(library);
}

int main(int count, char** words) {
  use_cuda();
  ALLOCATE_BYTES(1);
  int flags = RTLD_NOW;
  for (int index = 1; index < count; ++index) {
    if (strcmp(words[index], "--deep") == 0) {
      flags |= RTLD_DEEPBIND;
    } else {
      host_plugin(words[index], flags);
    }
  }
  return 0;
}
