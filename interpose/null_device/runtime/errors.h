#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

namespace cudart {

// Turns the driver's result into the runtime's, and keeps a failure for cudaGetLastError.
cudaError_t finish(CUresult result);

}  // namespace cudart
