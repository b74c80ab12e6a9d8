#include "interpose/null_device/runtime/driver.h"

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>

namespace cudart {
namespace {

template <typename Function>
void look_up(const Driver& table, const char* name, int version, Function& function) {
  void* address = nullptr;
  CUdriverProcAddressQueryResult status{};
  table.get_proc_address(name, &address, version, CU_GET_PROC_ADDRESS_DEFAULT, &status);
  if (address == nullptr) {
    give_up("the driver lacks", name);
  }
  function = reinterpret_cast<Function>(address);
}

Driver load() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  if (library == nullptr) {
    give_up("cannot load the driver:", dlerror());
  }
  Driver table{};
  table.get_proc_address =
      reinterpret_cast<decltype(table.get_proc_address)>(dlsym(library, "cuGetProcAddress_v2"));
  if (table.get_proc_address == nullptr) {
    give_up("the driver lacks", "cuGetProcAddress_v2");
  }
  // The real runtime asks cuGetProcAddress for itself, and a hook that misses that loses the rest.
  look_up(table, "cuGetProcAddress", 12000, table.get_proc_address);

#define CUDART_LOOK_UP(name, version) look_up(table, #name, version, table.name);
  CUDART_DRIVER_ENTRY_POINTS(CUDART_LOOK_UP)
#undef CUDART_LOOK_UP
  look_up(table, "cuNullDeviceAddOverhead", 2000, table.add_overhead);

  if (table.cuInit(0) != CUDA_SUCCESS) {
    give_up("failure in", "cuInit");
  }
  return table;
}

}  // namespace

const Driver& driver() {
  static const Driver table = load();
  return table;
}

void give_up(const char* problem, const char* subject) {
  std::fprintf(stderr, "vramtap: the null device's runtime: %s %s\n", problem, subject);
  std::abort();
}

}  // namespace cudart
