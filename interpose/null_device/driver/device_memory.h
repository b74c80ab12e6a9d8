// Plain device memory and managed memory.
#pragma once

#include <cuda.h>

namespace null_device {

CUresult memory_info(size_t* free, size_t* total);
CUresult memory_alloc(CUdeviceptr* out, size_t size);
CUresult memory_alloc_pitch(CUdeviceptr* out, size_t* pitch, size_t width, size_t height,
                            unsigned element_size);
CUresult memory_alloc_managed(CUdeviceptr* out, size_t size, unsigned flags);
CUresult memory_free(CUdeviceptr address);

// The forms from before CUDA 3.2 refuse any newer context.
CUresult memory_alloc_32bit(unsigned* out, unsigned size);
CUresult memory_free_32bit(unsigned address);

}  // namespace null_device
