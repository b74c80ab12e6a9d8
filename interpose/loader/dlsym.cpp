// Wraps dlsym and dlclose. Any lookup that is not for a hooked driver function jumps straight to
// the next dlsym. dlopen is not wrapped, because it would then search this library's RUNPATH
// instead of its caller's.
#include <dlfcn.h>

#include <atomic>

#include "interpose/cuda/entry_points.h"
#include "interpose/loader/exports.h"
#include "interpose/pools/cupy.h"
#include "interpose/process/system.h"
#include "interpose/stacks/modules.h"
#include "interpose/stacks/python.h"

namespace vramtap::interpose {
namespace {

using Dlsym = void*(void*, const char*);
using Dlclose = int(void*);

constinit std::atomic<void*> next_dlsym = nullptr;
constinit std::atomic<void*> next_dlclose = nullptr;

template <class Function>
Function* next_in_chain(std::atomic<void*>& remembered, const char* name) {
  if (remembered.load(std::memory_order_relaxed) == nullptr) {
    remembered.store(find_next_in_startup_set(name), std::memory_order_relaxed);
  }
  return reinterpret_cast<Function*>(remembered.load(std::memory_order_relaxed));
}

void* real_dlsym(void* handle, const char* name) {
  void* found = next_in_chain<Dlsym>(next_dlsym, "dlsym")(handle, name);
  asm volatile("" ::: "memory");  // not a tail call: RTLD_NEXT must be asked from this library
  return found;
}

int real_dlclose(void* handle) { return next_in_chain<Dlclose>(next_dlclose, "dlclose")(handle); }

// RTLD_DEFAULT also covers the libraries that a plugin opened with RTLD_LOCAL depends on.
void* find_in_dependencies_of(const void* caller, const char* name) {
  Dl_info library{};
  void* handle =
      dladdr(caller, &library) != 0 ? dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  if (handle == nullptr) {
    return nullptr;
  }
  void* found = real_dlsym(handle, name);
  real_dlclose(handle);
  return is_own_address(found) ? nullptr : found;
}

// Returns what the lookup would give if this library exported nothing. A function that the driver
// lacks must stay missing, with dlerror set.
void* find_behind_own_export(void* handle, const char* name, const void* caller) {
  void* found = real_dlsym(RTLD_NEXT, name);
  if (found == nullptr && handle == RTLD_DEFAULT) {
    found = find_in_dependencies_of(caller, name);
  }
  return found != nullptr ? found : real_dlsym(RTLD_NEXT, name);
}

void* look_up_entry_point(void* handle, const char* name, const void* caller) {
  const KeepErrno keep;
  void* found = real_dlsym(handle, name);
  if (is_own_address(found)) {
    found = find_behind_own_export(handle, name, caller);
  }
  return found != nullptr ? wrap(*entry_point_for_symbol(name), found) : nullptr;
}

}  // namespace

void* vramtap_route_dlsym(void* handle, const char* name, const void* caller) {
  if (name != nullptr && name[0] == 'c' && name[1] == 'u' &&
      entry_point_for_symbol(name) != nullptr) {
    // RTLD_NEXT comes from another interposer. One that is loaded before this library finds our
    // export, and one that is loaded after it is already behind our hook. Neither needs a wrapper,
    // unless our export is the only definition.
    if (handle != RTLD_NEXT ||
        (is_loaded_before_us(caller) && real_dlsym(RTLD_NEXT, name) == nullptr)) {
      return reinterpret_cast<void*>(&look_up_entry_point);
    }
  }
  if (name != nullptr && name[0] == 'P') {
    on_python_import(name);
  }
  return reinterpret_cast<void*>(next_in_chain<Dlsym>(next_dlsym, "dlsym"));
}

// Another library may later be loaded at the same address, so everything cached about the unloaded
// one is dropped.
extern "C" [[gnu::visibility("default")]] int dlclose(void* handle) noexcept {
  const int result = real_dlclose(handle);
  Original::forget_unloaded();
  forget_unloaded_drivers();
  forget_unloaded_modules();
  forget_unloaded_python();
  return result;
}

}  // namespace vramtap::interpose
