#include "interpose/null_device/driver/resolver.h"

#include "interpose/null_device/driver/state.h"
#include "interpose/null_device/driver/variant.h"

namespace null_device {

CUresult get_proc_address(const char* name, void** out, int version, cuuint64_t flags) {
  return get_proc_address_v2(name, out, version, flags, nullptr);
}

CUresult get_proc_address_v2(const char* name, void** out, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult* found) {
  if (name == nullptr || out == nullptr || version > settings().driver_version ||
      flags > CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const bool per_thread = flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
  auto result = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  *out = nullptr;
  // The last match wins: the table has newer forms after older ones, and per-thread forms after
  // both.
  for (const EntryPoint& entry : entry_points()) {
    const std::string_view base = entry.symbol.substr(0, entry.symbol.find('_'));
    if (base != name || (entry.symbol.ends_with("_ptsz") && !per_thread)) {
      continue;
    }
    if (entry.first_version <= version) {
      *out = entry.address;
    } else if (*out == nullptr) {
      result = CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
    }
  }
  *out = choose_entry_point(name, version, *out);
  write_result(found,
               *out != nullptr ? CU_GET_PROC_ADDRESS_SUCCESS : result);  // `found` is optional.
  return CUDA_SUCCESS;
}

}  // namespace null_device
