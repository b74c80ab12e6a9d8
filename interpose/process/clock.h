// The time of an event. Asking the kernel's clock waits for every load before it, which between a
// framework's cache misses costs far more than it does in a loop.
#pragma once

#include "interpose/process/x86_64.h"
#include "proto/ring/layout.h"

namespace vramtap::interpose {

// CLOCK_MONOTONIC, carried forward from its last reading by the processor's cycle counter. A
// counter that jumps only makes it ask again.
class ThreadClock {
 public:
  uint64_t now_ns() {
    const uint64_t cycles = cycle_count() - last_.cycles;
    return cycles < valid_for_ ? last_.ns + (cycles * rate_ >> kRateBits) : read();
  }

 private:
  struct Reading {
    uint64_t ns;
    uint64_t cycles;
  };
  static constexpr int kRateBits = 16;

  [[gnu::hot, gnu::noinline]] uint64_t read() {
    constexpr uint64_t kLongestCarry = uint64_t{1} << 19;  // about 0.2 ms
    constexpr uint64_t kBaseline = uint64_t{1} << 29;
    constexpr uint64_t kLongestReading = 2048;
    const uint64_t before = cycle_count();
    const Reading now{ring::now_ns(), cycle_count()};
    if (now.cycles - before > kLongestReading) {  // it was preempted, so the two do not match
      return now.ns;
    }
    last_ = now;
    if (const uint64_t cycles = last_.cycles - first_.cycles; cycles >= kBaseline) {
      rate_ = ((last_.ns - first_.ns) << kRateBits) / cycles;
      // From 1 to 8 GHz.
      const bool is_sane = first_.ns != 0 && rate_ >> kRateBits == 0 && 8 * rate_ >> kRateBits != 0;
      valid_for_ = is_sane ? kLongestCarry : 0;
      first_ = last_;
    }
    return last_.ns;
  }

  Reading last_;
  uint64_t valid_for_;  // cycles
  uint64_t rate_;       // nanoseconds in 2^16 cycles
  Reading first_;
};

}  // namespace vramtap::interpose
