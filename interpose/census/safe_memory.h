// Reads this process's memory through the kernel, which cannot fault. Other threads change C++
// objects without the GIL, so any pointer that is found in one may be stale.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "interpose/process/x86_64.h"

namespace vramtap::interpose {

constexpr bool may_be_pointer(uintptr_t word) {
  return word >= 0x10000 && word < uintptr_t{1} << 47 && word % sizeof word == 0;
}

// All zeros is a valid empty one. A page is copied once, so it serves for one census only.
class SafeMemory {
 public:
  // False if a sandbox forbids the system call.
  static bool is_available();

  // Word number `index` from `address`; 0 if it cannot be read.
  uintptr_t word(uintptr_t address, ptrdiff_t index = 0) {
    address += static_cast<uintptr_t>(index) * sizeof address;
    return may_be_pointer(address) ? page_of(address).words[address % kPageSize / sizeof address]
                                   : 0;
  }
  uint8_t byte(uintptr_t address) {
    return static_cast<uint8_t>(word(address & ~uintptr_t{7}) >> (8 * (address & 7)));
  }
  // As much of a C string as fits in `room`.
  std::string_view text(uintptr_t address, std::span<char> room);

 private:
  struct Page {
    uintptr_t words[kPageSize / sizeof(uintptr_t)];
  };
  static constexpr size_t kPages = 509;

  const Page& page_of(uintptr_t address) {
    const uintptr_t number = address / kPageSize;
    if (numbers_[number % kPages] != number) {
      copy(number);
    }
    return pages_[number % kPages];
  }
  void copy(uintptr_t number);

  long thread_;
  uintptr_t numbers_[kPages];
  Page pages_[kPages];
};

}  // namespace vramtap::interpose
