// lookups LIBRARY local|global NAME...: looks each name up in every way, on many threads and many
// times over, and prints whether it was found and what dlerror and errno then said.
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <string.h>

#include "job.h"

enum { kThreads = 8, kRepeats = 500 };

struct Lookup {
  void* handle;
  const char* name;
  void* found;
};

static void* repeat(void* argument) {
  const struct Lookup* lookup = argument;
  for (int turn = 0; turn < kRepeats; ++turn) {
    REQUIRE(dlsym(lookup->handle, lookup->name) == lookup->found);
    REQUIRE((dlerror() == NULL) == (lookup->found != NULL));
  }
  return NULL;
}

static void show(const char* way, void* handle, const char* name) {
  errno = EDOM;
  struct Lookup lookup = {handle, name, dlsym(handle, name)};
  const int number = errno;
  const char* error = dlerror();
  // The message starts with the file that asked, which a forwarded lookup cannot keep.
  printf("%s %s %s errno %d, %s\n", name, way, lookup.found != NULL ? "found" : "missing", number,
         error != NULL ? strstr(error, "undefined symbol") : "no error");
  pthread_t threads[kThreads];
  for (int index = 0; index < kThreads; ++index) {
    pthread_create(&threads[index], NULL, repeat, &lookup);
  }
  for (int index = 0; index < kThreads; ++index) {
    pthread_join(threads[index], NULL);
  }
}

int main(int count, char** words) {
  void* library = dlopen(words[1], RTLD_NOW | (strcmp(words[2], "global") == 0 ? RTLD_GLOBAL : 0));
  REQUIRE(library != NULL);
  for (int index = 3; index < count; ++index) {
    show("handle", library, words[index]);
    show("default", RTLD_DEFAULT, words[index]);
    show("next", RTLD_NEXT, words[index]);
    show("program", dlopen(NULL, RTLD_NOW), words[index]);
  }
  return 0;
}
