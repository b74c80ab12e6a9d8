// Limits on what a trace may hold, so that a small file cannot cost a reader much time or memory.
// docs/trace-format.md states them. People keep their traces, so never lower a limit.
#pragma once

#include <cstdint>

#include "trace.pb.h"

namespace vramtap::trace {

// All chunks together unpack to at most kFreePlainBytes + kMaxExpansion * the file's size.
inline constexpr uint64_t kFreePlainBytes = uint64_t{1} << 20;
inline constexpr uint64_t kMaxExpansion = 256;

inline constexpr int kMaxLocationsInChain = 512;
inline constexpr int kMaxFramesInLocation = 64;
inline constexpr int kMaxDimensions = 64;
inline constexpr size_t kMaxTextBytes = 4096;
inline constexpr int kMaxDevices = 256;
inline constexpr int kMaxPools = 256;
inline constexpr int kMaxFailures = 1024;
inline constexpr int kMaxMarks = 256;
inline constexpr int kMaxRegions = 4096;
inline constexpr int kMaxKeepers = 256;
inline constexpr int kMaxStretches = 32;
inline constexpr int kMaxRetainerSteps = 32;
inline constexpr int kMaxAlso = 4;

bool is_within_limits(const pb::Definitions& definitions);
bool is_within_limits(const pb::Summary& summary);

}  // namespace vramtap::trace
