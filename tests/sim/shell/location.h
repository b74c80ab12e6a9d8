#pragma once

#include <cuda.h>

#include "shell/command.h"
#include "shell/route.h"

namespace shell {

// Reads `[device [N] | host]` from argument `index` on. Without N it means the current context's
// device, or device 0 on a thread that has no context.
inline CUmemLocation location(const Command& command, size_t index) {
  if (command.has(index) && command.word(index) == "host") {
    return {CU_MEM_LOCATION_TYPE_HOST_NUMA, 0};
  }
  CUdevice device = 0;
  if (command.has(index + 1)) {
    device = command.integer(index + 1);
  } else {
    cuda().cuCtxGetDevice(&device);
  }
  return {CU_MEM_LOCATION_TYPE_DEVICE, device};
}

}  // namespace shell
