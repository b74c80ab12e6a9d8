// The machine that the driver and NVML pretend to be. A dry run defines settings() in
// dry/settings.cpp, and the tests' simulated driver defines it from their own variables.
#pragma once

#include <cstdint>
#include <string>

#include "proto/ring/dry_cards.h"

namespace null_device {

constexpr int kMaxDevices = 16;
constexpr uint64_t kMiB = uint64_t{1} << 20;

struct Settings {
  vramtap::DryCard card;
  int devices;
  // What NVML shows for a process, outside its allocations.
  uint64_t context_overhead;
  uint64_t first_launch_overhead = 0;
  uint64_t stream_overhead = 0;
  uint64_t unlisted_overhead = 0;  // taken from the card, but shown for no process
  int driver_version;
  bool addresses_descend = false;
  bool streams_stay_busy = false;  // an event finishes only when the program waits for it
  std::string state_folder;        // through which processes share the devices; may be empty

  // The ways in which real installations of NVML differ.
  bool nvml_reversed = false;
  unsigned nvml_pid_offset = 0;
  unsigned nvml_hidden_pid = 0;
  bool nvml_has_totals = true;
  bool nvml_has_bytes = true;
  bool nvml_has_slices = false;
};

// Read at the first call. Paths are absolute, so they survive a chdir.
const Settings& settings();

}  // namespace null_device
