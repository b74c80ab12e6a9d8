// Calls that may make CUDA take memory for itself. The card's free bytes are read before and after
// each. Other processes change those too, so the collector checks a fall against NVML.
#pragma once

#include "interpose/cuda/call.h"
#include "proto/ring/event.h"

namespace vramtap::interpose {

// Runs the call. `limit` is the value that it sets, if it sets one.
bool run_and_measure(Call& call, OverheadCause cause, uint64_t limit = 0);

inline void on_limit(Call& call, CUlimit limit, size_t value) {
  run_and_measure(
      call, limit == CU_LIMIT_STACK_SIZE ? OverheadCause::kStackLimit : OverheadCause::kOtherLimit,
      value);
}
void on_code_load(Call& call, auto... /*arguments*/) {
  run_and_measure(call, OverheadCause::kCodeLoad);
}
void on_instantiate(Call& call, auto... /*arguments*/) {
  run_and_measure(call, OverheadCause::kGraph);
}

}  // namespace vramtap::interpose
