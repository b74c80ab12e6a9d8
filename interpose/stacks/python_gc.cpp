#include "interpose/stacks/python_gc.h"

#include <cstdint>
#include <string_view>

namespace vramtap::interpose {
namespace {

constexpr size_t kInterpreterInThreadState = 16;

uint64_t word_at(const std::byte* address) { return *reinterpret_cast<const uint64_t*>(address); }

// For 3.9 to 3.12. The offset of the GC's state in the interpreter varies, even between patch
// releases. But that state holds a pointer to its own first generation, and the search looks for
// that pointer.
const std::byte* search(const std::byte* interpreter) {
  constexpr size_t kFirstGenerationBefore = 72;
  constexpr size_t kFlagAfter = 104;
  constexpr size_t kSearched = 2048;
  for (size_t at = kFirstGenerationBefore; at < kSearched; at += sizeof(void*)) {
    const std::byte* pointer = interpreter + at;
    if (word_at(pointer) == reinterpret_cast<uintptr_t>(pointer - kFirstGenerationBefore)) {
      return pointer + kFlagAfter;
    }
  }
  return nullptr;
}

// From 3.13 the runtime starts with a table of offsets for debuggers.
const std::byte* look_up(int minor, const std::byte* runtime, const std::byte* interpreter) {
  constexpr uint64_t kLargestOffset = 16384;
  if (runtime == nullptr ||
      std::string_view(reinterpret_cast<const char*>(runtime), 8) != "xdebugpy") {
    return nullptr;
  }
  const uint64_t state = word_at(runtime + (minor == 13 ? 80 : 88));
  const uint64_t flag = word_at(runtime + (minor == 13 ? 576 : minor == 14 ? 656 : 760));
  return state < kLargestOffset && flag < kLargestOffset ? interpreter + state + flag : nullptr;
}

}  // namespace

const int* find_gc_running_flag(int minor, const std::byte* runtime,
                                const std::byte* thread_state) {
  const auto* interpreter =
      reinterpret_cast<const std::byte*>(word_at(thread_state + kInterpreterInThreadState));
  return reinterpret_cast<const int*>(minor <= 12 ? search(interpreter)
                                                  : look_up(minor, runtime, interpreter));
}

}  // namespace vramtap::interpose
