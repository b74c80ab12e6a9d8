#include "driver/charge.h"

#include <algorithm>

#include "driver/state.h"

namespace sim {
namespace {

uint64_t surely_free(int device) {
  return settings().capacity - std::min(settings().capacity, state().board->used(device));
}

}  // namespace

uint64_t free_bytes(int device) {
  state().board->forget_dead();
  return surely_free(device);
}

bool Charge::resize(uint64_t bytes) {
  if (device_ != kHost && bytes > paid_here()) {
    const uint64_t more = bytes - paid_here();
    // Looking for dead processes is slow, so it waits until it can change the answer.
    if (more > surely_free(device_) && more > free_bytes(device_)) {
      return false;
    }
  }
  set(bytes);
  return true;
}

void Charge::set(uint64_t bytes) {
  if (device_ != kHost) {
    state().board->own(device_).bytes += bytes - paid_here();
  }
  bytes_ = bytes;
  payer_ = state().pid;
}

uint64_t Charge::paid_here() const { return payer_ == state().pid ? bytes_ : 0; }

}  // namespace sim
