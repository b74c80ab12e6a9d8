// Stream capture. The driver knows the stream that began one; the streams that join it are kept
// here.
#pragma once

#include <cuda_runtime_api.h>

namespace cudart {

bool is_capturing_anywhere();

// `waiter` has waited for an event of `other`.
void join_capture(cudaStream_t waiter, cudaStream_t other);

}  // namespace cudart
