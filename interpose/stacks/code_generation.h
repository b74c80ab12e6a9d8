// Stacks are recognised by addresses of code, which mean something else once that code is gone.
#pragma once

#include <atomic>
#include <cstdint>

namespace vramtap::interpose {

// Part of every key that is made of such addresses. It rises before they can be reused: when a
// library is unloaded, and when Python frees a code object that a stack has shown.
inline constinit std::atomic<uint64_t> code_generation = 0;

}  // namespace vramtap::interpose
