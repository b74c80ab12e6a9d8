#include "interpose/null_device/driver/devices.h"

#include <cstdio>
#include <cstring>

#include "interpose/null_device/driver/state.h"
#include "interpose/null_device/machine/attributes.h"
#include "interpose/null_device/machine/identity.h"
#include "interpose/null_device/machine/statuses.h"

namespace null_device {
namespace {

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
    std::snprintf(out, length, "%s", settings().card.product);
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
  // Headers that are newer than ours have more attributes.
  const bool exists = attribute > 0 && attribute < 2 * CU_DEVICE_ATTRIBUTE_MAX;
  return exists ? write_result(out, attribute_of_card(attribute)) : CUDA_ERROR_INVALID_VALUE;
}

CUresult device_total_memory(size_t* out, CUdevice device) {
  return valid_device(device) ? write_result(out, settings().card.bytes)
                              : CUDA_ERROR_INVALID_DEVICE;
}

}  // namespace null_device
