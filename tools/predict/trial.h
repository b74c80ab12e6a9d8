// One replay under one cap.
#pragma once

#include "tools/predict/need.h"
#include "tools/predict/replay_log.h"

namespace vramtap::tools {

// What the cap is on.
enum class CapScope : uint8_t {
  kPool,         // the modelled pool alone, as a memory fraction caps it
  kDevice,       // all, with pools that have no model as large as they were recorded
  kDeviceInUse,  // all, with those pools at only what they had in use
};

struct Trial {
  bool fits = true;
  // The most that was held. Every cap from there up to this one gives the very same run.
  CardUse tightest;
  // The trace knows only roughly when CUDA loaded a kernel, and the pool makes no room for one.
  // With this cap or a higher one, the cache might be in the kernel's way.
  uint64_t risky_from = kUnlimited;
  uint64_t held_at_last_load = 0;  // the most that was held while overhead grew
  uint64_t allocated_peak = 0;
  ReplayEvent refused{};
  uint64_t work = 0;  // how many events were played
};

Trial try_cap(const ReplayLog& log, const AllocatorSettings& settings, CapScope scope, uint64_t cap,
              uint64_t address_seed = 0);

}  // namespace vramtap::tools
