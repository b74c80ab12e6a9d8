// What the stand-ins for NVIDIA's libraries share. They are compiled against none of their headers,
// so a handle is a pointer, and a status or an enumeration is an int. 0 is success in all of them.
#pragma once

#include <atomic>

#include "interpose/null_device/facts.h"
#include "interpose/null_device/machine/settings.h"
#include "interpose/null_device/runtime/context.h"

namespace null_device {

using LibraryStatus = int;
inline constexpr LibraryStatus kSucceeded = 0;

// It points at nothing, and no two are equal.
inline void* new_handle() {
  static std::atomic<uintptr_t> last = uintptr_t{12} << 32;
  return reinterpret_cast<void*>(last += 64);
}

// For the kernels that a library loads. False if the card has no room for them.
inline bool take_overhead(uint64_t bytes) {
  return cudart::enter_context() == CUDA_SUCCESS &&
         cudart::driver().add_overhead(bytes) == CUDA_SUCCESS;
}

// Null if the card has no room. A library has a runtime of its own, so this must not go through the
// job's, where a failure would stay as the last error.
inline void* take_buffer(uint64_t bytes) {
  CUdeviceptr address = 0;
  if (cudart::enter_context() == CUDA_SUCCESS) {
    cudart::driver().cuMemAlloc(&address, bytes);
  }
  return reinterpret_cast<void*>(address);
}

inline void give_back_buffer(void* address) {
  cudart::driver().cuMemFree(reinterpret_cast<CUdeviceptr>(address));
}

// The function of the job's own copy of a library. Null if that is not loaded, or lacks it.
template <class Function>
Function* real_function(const char* soname, const char* name) {
  void* library = dlopen(soname, RTLD_LAZY | RTLD_NOLOAD);
  return reinterpret_cast<Function*>(library != nullptr ? dlsym(library, name) : nullptr);
}

}  // namespace null_device
