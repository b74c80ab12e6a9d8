// Whether Python's cycle collector is running. Its functions have no names in a stripped
// interpreter, so a stack does not show that a tensor was freed by it.
#pragma once

#include <cstddef>

namespace vramtap::interpose {

// The collector's own flag, in the interpreter of a thread state; null if it cannot be found for
// sure. `runtime` is _PyRuntime.
const int* find_gc_running_flag(int minor, const std::byte* runtime, const std::byte* thread_state);

}  // namespace vramtap::interpose
