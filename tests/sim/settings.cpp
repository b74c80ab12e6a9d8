// The simulated machine: the null device, set up by the SIM_* variables.
#include "interpose/null_device/machine/settings.h"

#include "variables.h"

namespace null_device {
namespace {

Settings read_settings() {
  using sim::number;
  Settings read{
      .card = vramtap::kDefaultDryCard,
      .devices = number("SIM_DEVICES", 1),
      .context_overhead = number("SIM_OVERHEAD", 256 * kMiB),
      .driver_version = number("SIM_DRIVER_VERSION", 13000),
      // So a block that another stream used is held back for the same time in every run.
      .streams_stay_busy = true,
      .state_folder = sim::path("SIM_STATE"),
      .nvml_reversed = number("SIM_NVML_REVERSED", 0) != 0,
      .nvml_pid_offset = number("SIM_NVML_PID_OFFSET", 0U),
      .nvml_hidden_pid = number("SIM_NVML_HIDES", 0U),
      .nvml_has_totals = number("SIM_NVML_NO_TOTALS", 0) == 0,
      .nvml_has_bytes = number("SIM_NVML_NO_BYTES", 0) == 0,
      .nvml_has_slices = number("SIM_NVML_MIG", 0) != 0,
  };
  read.card.product = "Simulated GPU";
  read.card.bytes = number("SIM_CAPACITY", 8192 * kMiB);
  if (read.devices < 0 || read.devices > kMaxDevices) {
    sim::reject("SIM_DEVICES");
  }
  return read;
}

}  // namespace

const Settings& settings() {
  // Never destroyed: programs call the driver from exit handlers.
  static const Settings* const instance = new Settings(read_settings());
  return *instance;
}

}  // namespace null_device
