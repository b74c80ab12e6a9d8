// Arrays and mipmapped arrays. One costs exactly its elements, with no padding.
#pragma once

#include <cuda.h>

namespace null_device {

CUresult array_create(CUarray* out, const CUDA_ARRAY_DESCRIPTOR* shape);
CUresult array_create_3d(CUarray* out, const CUDA_ARRAY3D_DESCRIPTOR* shape);
CUresult array_destroy(CUarray handle);
CUresult array_requirements(CUDA_ARRAY_MEMORY_REQUIREMENTS* out, CUarray handle, CUdevice device);
CUresult mipmapped_create(CUmipmappedArray* out, const CUDA_ARRAY3D_DESCRIPTOR* shape,
                          unsigned levels);
CUresult mipmapped_destroy(CUmipmappedArray handle);
CUresult mipmapped_requirements(CUDA_ARRAY_MEMORY_REQUIREMENTS* out, CUmipmappedArray handle,
                                CUdevice device);

}  // namespace null_device
