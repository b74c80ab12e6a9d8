#pragma once

#include <cuda_runtime_api.h>

namespace cudart {

// All that a launch does: it needs a context, and the first takes some memory.
cudaError_t launch_nothing();

}  // namespace cudart
