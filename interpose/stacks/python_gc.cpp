#include "interpose/stacks/python_gc.h"

#include <cstdint>
#include <string_view>

namespace vramtap::interpose {
namespace {

constexpr size_t kInterpreterInThreadState = 16;
constexpr size_t kGenerationBytes = 24;
constexpr uint64_t kLargestOffset = 16384;

uint64_t word_at(const std::byte* address) { return *reinterpret_cast<const uint64_t*>(address); }

const std::byte* interpreter_of(const std::byte* thread_state) {
  return reinterpret_cast<const std::byte*>(word_at(thread_state + kInterpreterInThreadState));
}

// For 3.9 to 3.12. The offset of the GC's state in the interpreter varies, even between patch
// releases. But its three generations are followed by a pointer to the first, and the search looks
// for that pointer.
const std::byte* search_for_generations(const std::byte* interpreter) {
  constexpr size_t kSearched = 2048;
  for (const std::byte* first = interpreter; first < interpreter + kSearched;
       first += sizeof(void*)) {
    if (word_at(first + 3 * kGenerationBytes) == reinterpret_cast<uintptr_t>(first)) {
      return first;
    }
  }
  return nullptr;
}

// From 3.13 the runtime starts with a table of offsets for debuggers.
const std::byte* look_up_state(int minor, const std::byte* runtime, const std::byte* interpreter) {
  if (runtime == nullptr ||
      std::string_view(reinterpret_cast<const char*>(runtime), 8) != "xdebugpy") {
    return nullptr;
  }
  const uint64_t offset = word_at(runtime + (minor == 13 ? 80 : 88));
  return offset < kLargestOffset ? interpreter + offset : nullptr;
}

}  // namespace

const int* find_gc_running_flag(int minor, const std::byte* runtime,
                                const std::byte* thread_state) {
  constexpr size_t kFlagAfterGenerations = 176;
  if (minor <= 12) {
    const std::byte* first = search_for_generations(interpreter_of(thread_state));
    return first != nullptr ? reinterpret_cast<const int*>(first + kFlagAfterGenerations) : nullptr;
  }
  const std::byte* state = look_up_state(minor, runtime, interpreter_of(thread_state));
  if (state == nullptr) {
    return nullptr;
  }
  const uint64_t flag = word_at(runtime + (minor == 13 ? 576 : minor == 14 ? 656 : 760));
  return flag < kLargestOffset ? reinterpret_cast<const int*>(state + flag) : nullptr;
}

GcLists find_gc_lists(int minor, const std::byte* runtime, const std::byte* thread_state) {
  const std::byte* interpreter = interpreter_of(thread_state);
  const std::byte* first = minor <= 12 ? search_for_generations(interpreter)
                                       : look_up_state(minor, runtime, interpreter);
  if (first == nullptr) {
    return {};
  }
  first += minor <= 12 ? 0 : minor <= 14 ? 24 : 8;
  // The fourth list has what gc.freeze() moved. Up to 3.13 a pointer lies before it.
  return {first, first + kGenerationBytes, first + 2 * kGenerationBytes,
          first + 3 * kGenerationBytes + (minor <= 13 ? sizeof(void*) : 0)};
}

int* gc_enabled_flag(const GcLists& lists) {
  constexpr size_t kBeforeGenerations = 12;
  return lists[0] != nullptr
             ? reinterpret_cast<int*>(const_cast<std::byte*>(lists[0] - kBeforeGenerations))
             : nullptr;
}

}  // namespace vramtap::interpose
