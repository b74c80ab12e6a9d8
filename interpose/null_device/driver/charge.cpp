#include "interpose/null_device/driver/charge.h"

#include <algorithm>

#include "interpose/null_device/driver/state.h"

namespace null_device {
namespace {

uint64_t surely_free(int device) {
  const uint64_t taken = state().usage_table->used(device) + settings().unlisted_overhead;
  return settings().card.bytes - std::min(settings().card.bytes, taken);
}

}  // namespace

uint64_t free_bytes(int device) {
  state().usage_table->forget_dead();
  return surely_free(device);
}

bool Charge::resize(uint64_t bytes) {
  if (device_ != kHost && bytes > charged_to_this_process()) {
    const uint64_t more = bytes - charged_to_this_process();
    // Looking for dead processes is slow, so it is done only when it could change the answer.
    if (more > surely_free(device_) && more > free_bytes(device_)) {
      return false;
    }
  }
  set(bytes);
  return true;
}

void Charge::set(uint64_t bytes) {
  if (device_ != kHost) {
    state().usage_table->own(device_).bytes += bytes - charged_to_this_process();
  }
  bytes_ = bytes;
  payer_ = state().pid;
}

uint64_t Charge::charged_to_this_process() const { return payer_ == state().pid ? bytes_ : 0; }

}  // namespace null_device
