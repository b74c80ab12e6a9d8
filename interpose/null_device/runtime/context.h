// What the runtime adds to the driver: a current device for each thread, whose primary context is
// retained at the first call that needs it, and released when the process exits.
#pragma once

#include <cuda_runtime_api.h>

#include "interpose/null_device/runtime/driver.h"
#include "interpose/null_device/runtime/errors.h"

namespace cudart {

int current_device();

// Makes the current device's primary context the thread's context.
CUresult enter_context();

// Calls a driver entry point that needs a context.
template <typename Function, typename... Arguments>
cudaError_t call_in_context(Function function, Arguments... arguments) {
  const CUresult entered = enter_context();
  return finish(entered == CUDA_SUCCESS ? function(arguments...) : entered);
}

}  // namespace cudart
