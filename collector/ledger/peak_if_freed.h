// The peak that a run would have had if each block had been freed at its last use. That a block was
// needed at some instant is learnt only at its next use, so levels in the past keep rising.
#pragma once

#include <cstdint>
#include <map>

namespace vramtap::ledger {

// Instants are the serial numbers of births. A rise always reaches to the present, so an instant
// that is no higher than a later one can never be the peak, and is dropped. Those that are left
// descend like stairs.
class PeakIfFreed {
 public:
  // A new instant, at which nothing is known to be needed yet.
  void add_instant(uint64_t instant) {
    if (drops_.emplace(instant, last_).second) {
      last_ = 0;
    }
  }

  // These bytes were needed at every instant after this one.
  void raise_after(uint64_t instant, uint64_t bytes) {
    auto stair = drops_.upper_bound(instant);
    if (stair == drops_.end()) {
      return;
    }
    last_ += bytes;
    while (stair != drops_.begin() && stair->second <= bytes) {
      bytes -= stair->second;
      stair->second = std::prev(stair)->second;
      drops_.erase(std::prev(stair));
    }
    if (stair == drops_.begin()) {
      peak_ += bytes;
    } else {
      stair->second -= bytes;
    }
  }

  [[nodiscard]] uint64_t peak() const { return peak_; }

 private:
  std::map<uint64_t, uint64_t> drops_;  // how far each instant lies below the one before it
  uint64_t peak_ = 0;                   // the level of the first
  uint64_t last_ = 0;                   // and of the last
};

}  // namespace vramtap::ledger
