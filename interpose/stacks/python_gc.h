// The state of Python's cycle collector (the GC). Its functions have no names in a stripped
// interpreter, so a stack does not show that it freed a tensor.
#pragma once

#include <array>
#include <cstddef>

namespace vramtap::interpose {

// Returns the GC's "collecting" flag in the interpreter of `thread_state`, or null if it cannot be
// found with certainty. `runtime` is _PyRuntime.
const int* find_gc_running_flag(int minor, const std::byte* runtime, const std::byte* thread_state);

// The heads of the GC's lists, which together have every tracked object, in a build with the GIL.
// All are null if they cannot be found.
using GcLists = std::array<const std::byte*, 4>;
GcLists find_gc_lists(int minor, const std::byte* runtime, const std::byte* thread_state);

// For 3.9 to 3.11, where allocating an object can start a collection: the flag of gc.enable().
int* gc_enabled_flag(const GcLists& lists);

}  // namespace vramtap::interpose
