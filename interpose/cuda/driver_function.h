#pragma once

#include <cuda.h>

#include "interpose/loader/exports.h"

namespace vramtap::interpose {

// A driver function that the library calls for itself, bypassing the hooks. It is found by exported
// symbol, because a symbol's signature never changes, unlike that of a name given to
// cuGetProcAddress.
template <class Pointer>
struct DriverFunction {
  Original original;

  bool operator()(auto... arguments) {
    auto* function = reinterpret_cast<Pointer>(original.peek());
    return function != nullptr && function(arguments...) == CUDA_SUCCESS;
  }
};

}  // namespace vramtap::interpose
