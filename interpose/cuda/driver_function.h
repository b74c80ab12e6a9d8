#pragma once

#include <cuda.h>

#include "interpose/loader/exports.h"

namespace vramtap::interpose {

// A call of the library's own, which no hook sees. An exported symbol keeps its signature for ever,
// unlike a name given to cuGetProcAddress.
template <class Pointer>
struct DriverFunction {
  Original original;

  bool operator()(auto... arguments) {
    auto* function = reinterpret_cast<Pointer>(original.peek());
    return function != nullptr && function(arguments...) == CUDA_SUCCESS;
  }
};

}  // namespace vramtap::interpose
