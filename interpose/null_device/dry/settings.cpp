// The machine of a dry run, from the variables that `vramtap run --dry` sets.
#include "interpose/null_device/machine/settings.h"

#include <algorithm>
#include <cstdlib>

namespace null_device {
namespace {

const char* variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

Settings read_settings() {
  const vramtap::DryCard* named = vramtap::find_dry_card(variable("VRAMTAP_DRY_CARD"));
  vramtap::DryCard card = named != nullptr ? *named : vramtap::kDefaultDryCard;
  if (const uint64_t bytes = std::strtoull(variable("VRAMTAP_DRY_BYTES"), nullptr, 10)) {
    card.bytes = bytes;
  }
  // Measured on an H100. Most of it is room for each thread that the card can hold.
  const auto scaled = [&](uint64_t mebibytes) {
    return mebibytes * card.threads() / vramtap::kDefaultDryCard.threads() * kMiB;
  };
  const auto devices = std::strtol(variable("VRAMTAP_DRY_DEVICES"), nullptr, 10);
  return {.card = card,
          .devices = static_cast<int>(std::clamp<long>(devices, 1, kMaxDevices)),
          .context_overhead = scaled(518),
          .first_launch_overhead = scaled(92),
          .stream_overhead = 70 * kMiB / 128,
          .unlisted_overhead = 9 * kMiB,
          .driver_version = 13050,
          .addresses_descend = true,
          .state_folder = variable("VRAMTAP_DRY_STATE")};
}

}  // namespace

const Settings& settings() {
  // Never destroyed: programs call the driver from exit handlers.
  static const Settings* const instance = new Settings(read_settings());
  return *instance;
}

}  // namespace null_device
