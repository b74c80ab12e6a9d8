// Kernels, none of which ever runs, and the memory that the driver keeps for running them.
#pragma once

#include <cuda.h>

namespace null_device {

// Entry points.
CUresult do_nothing();
CUresult code_load(void** out);
CUresult kernel_attribute(int* out, CUfunction_attribute attribute);
CUresult resident_blocks(int* out, CUfunction kernel, int threads, size_t shared_bytes);
CUresult resident_clusters(int* out);
CUresult tensor_map_encode(CUtensorMap* out);
CUresult kernel_launch();
CUresult log_listen(CUlogsCallback callback, void* data, CUlogsCallbackHandle* out);
CUresult limit_get(size_t* out, CUlimit limit);
CUresult limit_set(CUlimit limit, size_t value);
CUresult add_overhead(size_t bytes);

}  // namespace null_device
