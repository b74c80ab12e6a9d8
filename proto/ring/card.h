#pragma once

#include <cstdint>

namespace vramtap {

// The memory that a process takes from a card on top of the footprint that NVML lists for it. It
// includes the last few pages, which the driver never hands out. docs/fit.md has the measurement.
inline constexpr uint64_t kUnlistedOverhead = uint64_t{16} << 20;

}  // namespace vramtap
