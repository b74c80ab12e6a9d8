// cuGetProcAddress: chooses a form of an entry point by base name, version and flags.
#pragma once

#include <cuda.h>

#include <span>
#include <string_view>

namespace null_device {

struct EntryPoint {
  std::string_view symbol;
  int first_version;
  void* address;
};

// The rows of entry_points.def, in order.
std::span<const EntryPoint> entry_points();

CUresult get_proc_address(const char* name, void** out, int version, cuuint64_t flags);
CUresult get_proc_address_v2(const char* name, void** out, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult* found);

}  // namespace null_device
