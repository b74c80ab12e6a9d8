// Pinned and registered host memory. Unlike device memory, it can be read and written.
#pragma once

#include <cuda.h>

namespace null_device {

CUresult host_alloc(void** out, size_t size);
CUresult host_alloc_with_flags(void** out, size_t size, unsigned flags);
CUresult host_free(void* pointer);
CUresult host_register(void* pointer, size_t size, unsigned flags);
CUresult host_unregister(void* pointer);
CUresult host_device_pointer(CUdeviceptr* out, void* pointer, unsigned flags);

}  // namespace null_device
