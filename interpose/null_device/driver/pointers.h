// What the driver can tell about an address.
#pragma once

#include <cuda.h>

namespace null_device {

CUresult pointer_attribute(void* out, CUpointer_attribute attribute, CUdeviceptr address);
CUresult pointer_attributes(unsigned count, CUpointer_attribute* attributes, void** out,
                            CUdeviceptr address);
CUresult address_range(CUdeviceptr* start, size_t* size, CUdeviceptr address);

}  // namespace null_device
