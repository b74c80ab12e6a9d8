// The return addresses of the calling thread.
#pragma once

#include <cstdint>
#include <span>

#include "interpose/process/recording.h"
#include "interpose/stacks/walk_cache.h"

namespace vramtap::interpose {

// Innermost first, as ring::native_frame() words.
template <size_t Capacity>
struct Frames {
  size_t count = 0;
  uint64_t words[Capacity];

  [[nodiscard]] bool full() const { return count == Capacity; }
  void add(uint64_t word) { words[count++] = word; }
  [[nodiscard]] std::span<const uint64_t> view() const { return {words, count}; }
};
using NativeFrames = Frames<ring::kMaxNativeFrames>;

enum class StopAt : uint8_t {
  kOutermost,
  kPythonInterpreter,  // the Python frames tell the rest
};

// Takes the registers, from vramtap_caller_registers(), of a caller that has not returned yet.
// Leaves out this library's own frames.
void walk_native_stack(Recording& recording, const Registers& start, StopAt stop,
                       NativeFrames& frames, WalkInputs& inputs);

// The top of this thread's stack, if `address` is in it. Otherwise 0, as on a fibre.
uintptr_t top_of_stack_at(uintptr_t address);

}  // namespace vramtap::interpose
