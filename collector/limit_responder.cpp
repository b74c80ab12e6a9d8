#include "collector/limit_responder.h"

namespace vramtap::collector {

bool LimitResponder::take_request(const std::function<void()>& catch_up) {
  if (requested_ns_ || header_.usage_requested == request_) {
    return false;
  }
  request_ = header_.usage_requested;
  catch_up();
  requested_ns_ = ring::now_ns();
  return true;
}

void LimitResponder::respond_if_fresh(const Sampler::Reading& reading) {
  if (!requested_ns_ || reading.started_ns < *requested_ns_) {
    return;
  }
  for (DeviceOrdinal device = 0; device < ring::kMaxUsageDevices; ++device) {
    const ledger::DeviceFigures levels = ledger_.figures(device);
    header_.usage[device].reserved = levels.reserved - levels.spilled;
    header_.usage[device].footprint = 0;
  }
  for (const auto& [device, bytes] : reading.footprints) {
    if (device < ring::kMaxUsageDevices) {
      header_.usage[device].footprint = bytes;
    }
  }
  requested_ns_.reset();
  ring::store_and_wake(header_.usage_answered, request_);
}

}  // namespace vramtap::collector
