// Stands in for the Python interpreter: it opens the workload as Python opens an extension module,
// so PyTorch's libraries arrive late and stay out of the global scope.
#include <dlfcn.h>

#include <cstdio>

int main(int argc, char** argv) {
  if (argc < 3) {
    std::fprintf(stderr, "usage: %s WORKLOAD.so SCRIPT...\n", argv[0]);
    return 2;
  }
  void* library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, "run_workload") : nullptr;
  if (entry == nullptr) {
    std::fprintf(stderr, "%s\n", dlerror());
    return 2;
  }
  return reinterpret_cast<int (*)(int, char**)>(entry)(argc - 2, argv + 2);
}
