// What the driver says about a kernel. Asking needs CUDA 12.4.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <optional>

namespace vramtap::interpose {

struct KernelTraits {
  enum class Addresses : uint8_t {
    kInArguments = 1,  // from 1, so that no traits are all zeros
    kElsewhere,        // it reads them from a queue of its own
    kStoresSecond,     // it writes its second argument to memory, and so may be making a table
  };
  uint32_t parameters;
  Addresses addresses;
  bool is_library_kernel;  // the handle is a CUkernel, and not a CUfunction
  uint16_t unused = 0;
};

void find_kernel_queries();

// Nothing unless describe_kernel() has seen it.
std::optional<KernelTraits> known_kernel(CUfunction kernel);
// Call it only after the driver has accepted the handle. Nothing if the driver is too old.
std::optional<KernelTraits> describe_kernel(CUfunction kernel);
// Another kernel may get the handle of one that was unloaded.
void forget_kernels();

// The size of one of `parameters`. A remembered size is used only where a stale one could not make
// the library read too far, which is inside this thread's stack.
std::optional<size_t> size_of_parameter(CUfunction kernel, const KernelTraits& traits,
                                        void* const* parameters, size_t index);

}  // namespace vramtap::interpose
