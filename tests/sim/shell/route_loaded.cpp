#include <dlfcn.h>

#include <string>

#include "shell/io.h"
#include "shell/route.h"

namespace shell {
namespace {

using Resolver = CUresult (*)(const char*, void**, int, cuuint64_t);
using ResolverV2 = decltype(&cuGetProcAddress_v2);

struct WantedFunction {
  const char* name;
  const char* symbol;
  int version;
  bool has_twin;
};

void* exported(const char* symbol) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  if (library == nullptr) {
    fail(dlerror());
  }
  return dlsym(library, symbol);
}

void* ask(void* resolver, const char* name, int version, cuuint64_t flags) {
  void* address = nullptr;
  CUdriverProcAddressQueryResult found{};
  reinterpret_cast<ResolverV2>(resolver)(name, &address, version, flags, &found);
  return address;
}

void* by_dlsym(const WantedFunction& wanted) { return exported(wanted.symbol); }

void* by_proc(const WantedFunction& wanted) {
  static const auto resolver = reinterpret_cast<Resolver>(exported("cuGetProcAddress"));
  void* address = nullptr;
  resolver(wanted.name, &address, wanted.version, CU_GET_PROC_ADDRESS_DEFAULT);
  return address;
}

void* by_proc2(const WantedFunction& wanted) {
  return ask(exported("cuGetProcAddress_v2"), wanted.name, wanted.version,
             CU_GET_PROC_ADDRESS_DEFAULT);
}

// Looks the function up through a resolver that itself came from the resolver, as the CUDA runtime
// does.
void* by_nested(const WantedFunction& wanted) {
  static void* const resolver = by_proc2({.name = "cuGetProcAddress", .version = 12000});
  return ask(resolver, wanted.name, wanted.version, CU_GET_PROC_ADDRESS_DEFAULT);
}

void* by_per_thread(const WantedFunction& wanted) {
  return ask(exported("cuGetProcAddress_v2"), wanted.name, wanted.version,
             CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
}

void* by_dlsym_per_thread(const WantedFunction& wanted) {
  return exported((std::string(wanted.symbol) + (wanted.has_twin ? "_ptsz" : "")).c_str());
}

struct Route {
  std::string_view name;
  void* (*find)(const WantedFunction&);
};

constexpr Route kRoutes[] = {
    {"dlsym", by_dlsym},   {"dlsym-per-thread", by_dlsym_per_thread},
    {"proc", by_proc},     {"proc2", by_proc2},
    {"nested", by_nested}, {"per-thread", by_per_thread},
};

const Route* chosen = nullptr;

// Stands in for what an older driver lacks, so that the other commands still work on it.
template <class... Parameters>
CUresult missing(Parameters... /*arguments*/) {
  return CUDA_ERROR_NOT_FOUND;
}

template <class... Parameters>
void resolve(CUresult (*&slot)(Parameters...), const WantedFunction& wanted) {
  void* address = chosen->find(wanted);
  slot = address != nullptr ? reinterpret_cast<CUresult (*)(Parameters...)>(address)
                            : &missing<Parameters...>;
}

}  // namespace

bool choose_route(std::string_view name) {
  for (const Route& route : kRoutes) {
    if (route.name == name) {
      chosen = &route;
    }
  }
  return chosen != nullptr;
}

Driver load_driver() {
  Driver driver{};
// One more level of expansion lets cuda.h turn cuMemAlloc into cuMemAlloc_v2.
#define SYMBOL(name) #name
#define ENTRY(name, version, twin) resolve(driver.name, {#name, SYMBOL(name), version, twin});
#include "shell/entry_points.def"
#undef ENTRY
#undef SYMBOL
  return driver;
}

}  // namespace shell
