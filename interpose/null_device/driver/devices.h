// Initialisation, error names and what a device says about itself.
#pragma once

#include <cuda.h>

namespace null_device {

CUresult init(unsigned flags);
CUresult driver_version(int* out);
CUresult error_name(CUresult code, const char** out);
CUresult error_text(CUresult code, const char** out);
CUresult device_count(int* out);
CUresult device_get(CUdevice* out, int ordinal);
CUresult device_name(char* out, int length, CUdevice device);
CUresult device_pci_bus_id(char* out, int length, CUdevice device);
CUresult device_uuid(CUuuid* out, CUdevice device);
CUresult device_attribute(int* out, CUdevice_attribute attribute, CUdevice device);
CUresult device_total_memory(size_t* out, CUdevice device);

}  // namespace null_device
