// Finds out whether Python's cycle collector (the GC) is running. Its functions have no names in a
// stripped interpreter, so a stack does not show that it freed a tensor.
#pragma once

#include <cstddef>

namespace vramtap::interpose {

// Returns the GC's "collecting" flag in the interpreter of `thread_state`, or null if it cannot be
// found with certainty. `runtime` is _PyRuntime.
const int* find_gc_running_flag(int minor, const std::byte* runtime, const std::byte* thread_state);

}  // namespace vramtap::interpose
