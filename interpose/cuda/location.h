#pragma once

#include <cuda.h>

#include <optional>

#include "interpose/cuda/queries.h"

namespace vramtap::interpose {

// The device that a memory location names, or nothing for host memory.
inline std::optional<DeviceOrdinal> device_at(const CUmemLocation& location) {
  // CU_MEM_LOCATION_TYPE_DEVICE_LOCALITY_DOMAIN, which the headers of CUDA 13.0 lack. Its id has
  // the device in the low byte, and a part of that device in the next.
  constexpr int kLocalityDomain = 6;
  if (static_cast<int>(location.type) == kLocalityDomain) {
    return to_ordinal(location.id & 0xff);
  }
  return location.type == CU_MEM_LOCATION_TYPE_DEVICE ? std::optional(to_ordinal(location.id))
                                                      : std::nullopt;
}

}  // namespace vramtap::interpose
