// How to get from a frame to its caller, learnt from libunwind once for each return address.
#pragma once

#include <cstdint>

#include "interpose/stacks/modules.h"

namespace vramtap::interpose {

// Fits one word of a Memo, and is never all zeros.
struct StepRule {
  enum Base : uint8_t {
    kOutermost = 1,  // no caller, or no unwind table to name one
    kTooComplex,     // the tables use more than these three registers, as for a signal frame
    kSp,             // the caller's sp is sp + offset
    kFp,             // fp + offset
    kAtFp,           // the word at fp + offset: a frame that realigned its stack
  };

  int32_t offset;
  // The caller's fp is saved this many words below its sp; for kAtFp, at fp. 0: fp is unchanged.
  uint16_t saved_fp;
  uint16_t module : 12;
  uint16_t base : 3;
  uint16_t is_python_interpreter : 1;
};
static_assert(sizeof(StepRule) == sizeof(uint64_t));
static_assert(kMaxModules <= 1 << 12);

// Opens libunwind, once. It calls dlopen, so no lock may be held.
void load_libunwind();
bool libunwind_is_loaded();

// The rule for the frame to which `return_address` returns.
StepRule learn_step(const Module& module, uintptr_t return_address);

}  // namespace vramtap::interpose
