#pragma once

#include <cstdint>

namespace vramtap {

// The memory that a process takes from a card on top of the footprint that NVML lists for it. It
// includes the last few pages, which the driver never hands out. docs/predictions.md has the
// measurement.
inline constexpr uint64_t kUnlistedOverhead = uint64_t{16} << 20;

// The driver refuses a request with up to about this much more than its size free.
inline constexpr uint64_t kDriverSlack = uint64_t{64} << 20;

}  // namespace vramtap
