// The library functions that do nothing on the null device. Each clears its outputs. They are weak,
// so a function that is written by hand takes the place of its row.
#include "interpose/null_device/libraries/stubs.h"

#include <algorithm>
#include <cstring>

#include "interpose/null_device/libraries/library.h"
#include "interpose/null_device/runtime/values.h"

namespace null_device {
namespace {

// Passed by value after six pointers, this lies over the arguments that are on the stack.
struct StackArguments {
  void* words[32];
};

// The integer and pointer arguments of a call, by the System V convention for x86-64.
struct Arguments {
  void* registers[6];
  const StackArguments& stack;

  // Null for an output that is not wanted, or is on the device.
  [[nodiscard]] void* output(size_t slot) const {
    void* address = slot < 6 ? registers[slot] : stack.words[slot - 6];
    return is_device_address(address) ? nullptr : address;
  }
  void clear(size_t slot, size_t bytes) const {
    if (void* address = output(slot)) {
      std::memset(address, 0, bytes);
    }
  }
  void give_handle(size_t slot) const {
    if (void* address = output(slot)) {
      *static_cast<void**>(address) = new_handle();
    }
  }
};

}  // namespace

#define CLEAR(slot, bytes) call.clear(slot, bytes);
#define HANDLE(slot) call.give_handle(slot);
#define UNMODELLED(library) note_unmodelled(library);
#define REAL(name)
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is statements.
#define STUB(name, effects)                                                                \
  extern "C" [[gnu::weak]] LibraryStatus name(void* a, void* b, void* c, void* d, void* e, \
                                              void* f, const StackArguments stack) {       \
    [[maybe_unused]] const Arguments call{{a, b, c, d, e, f}, stack};                      \
    effects return kSucceeded;                                                             \
  }
// NOLINTEND(bugprone-macro-parentheses)
#include "interpose/null_device/libraries/stubs.def"
#undef STUB
#undef REAL

bool works_without_a_device(std::string_view function) {
  static constexpr std::string_view kReal[] = {
#define STUB(name, effects)
#define REAL(name) #name,
#include "interpose/null_device/libraries/stubs.def"
  };
  return std::ranges::count(kReal, function) != 0;
}

}  // namespace null_device
