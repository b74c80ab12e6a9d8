#include "driver/devices.h"

#include <cstdio>
#include <cstring>

#include "driver/state.h"
#include "machine/identity.h"
#include "machine/statuses.h"

namespace sim {
namespace {

constexpr std::pair<CUdevice_attribute, int> kAttributes[] = {
    {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 9},
    {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 132},
    {CU_DEVICE_ATTRIBUTE_WARP_SIZE, 32},
    {CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, 1},
    {CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY, 1},
    {CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY, 1},
    {CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, 1},
    {CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 1},
    {CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED, 1},
};

CUresult describe(CUresult code, const char* Status::* field, const char** out) {
  const Status* status = find_status(code);
  const CUresult result = write_result(out, status != nullptr ? status->*field : nullptr);
  return status != nullptr ? result : CUDA_ERROR_INVALID_VALUE;
}

CUresult check_text_query(const char* out, int length, CUdevice device) {
  if (out == nullptr || length <= 0) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return valid_device(device) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

}  // namespace

CUresult init(unsigned flags) {
  if (flags != 0) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  state().initialized = settings().devices > 0;
  return state().initialized ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult driver_version(int* out) { return write_result(out, settings().driver_version); }

CUresult error_name(CUresult code, const char** out) { return describe(code, &Status::name, out); }

CUresult error_text(CUresult code, const char** out) { return describe(code, &Status::text, out); }

CUresult device_count(int* out) { return write_result(out, settings().devices); }

CUresult device_get(CUdevice* out, int ordinal) {
  return valid_device(ordinal) ? write_result(out, ordinal) : CUDA_ERROR_INVALID_DEVICE;
}

CUresult device_name(char* out, int length, CUdevice device) {
  const CUresult status = check_text_query(out, length, device);
  if (status == CUDA_SUCCESS) {
    std::snprintf(out, length, "%s", kDeviceName);
  }
  return status;
}

CUresult device_pci_bus_id(char* out, int length, CUdevice device) {
  const CUresult status = check_text_query(out, length, device);
  if (status == CUDA_SUCCESS) {
    std::snprintf(out, length, "0000:%02X:00.0", kFirstPciBus + device);
  }
  return status;
}

CUresult device_uuid(CUuuid* out, CUdevice device) {
  CUuuid uuid;
  std::memcpy(uuid.bytes, uuid_bytes(device).data(), sizeof uuid.bytes);
  return valid_device(device) ? write_result(out, uuid) : CUDA_ERROR_INVALID_DEVICE;
}

CUresult device_attribute(int* out, CUdevice_attribute attribute, CUdevice device) {
  if (!valid_device(device)) {
    return CUDA_ERROR_INVALID_DEVICE;
  }
  if (attribute == CU_DEVICE_ATTRIBUTE_PCI_BUS_ID) {
    return write_result(out, static_cast<int>(kFirstPciBus) + device);
  }
  for (const auto& [known, value] : kAttributes) {
    if (known == attribute) {
      return write_result(out, value);
    }
  }
  const bool exists = attribute > 0 && attribute < CU_DEVICE_ATTRIBUTE_MAX;
  return exists ? write_result(out, 0) : CUDA_ERROR_INVALID_VALUE;
}

CUresult device_total_memory(size_t* out, CUdevice device) {
  return valid_device(device) ? write_result(out, settings().capacity) : CUDA_ERROR_INVALID_DEVICE;
}

}  // namespace sim
